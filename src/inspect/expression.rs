//! Makes the user's expressions safe to evaluate at every stop, and gives them what a wave lacks:
//! `isnan` and the like without a call, and `threadIdx` and the like in releases that have none.

use std::sync::LazyLock;

use regex::Regex;

use super::built_ins::{BuiltIn, Vector, WaveInGrid};
use super::spaces;
use crate::protocol::*;
use crate::session::Lookup;

const MAX_LENGTH: usize = 1000;
/// Each of our functions repeats its argument, so nesting them multiplies the text.
const MAX_EXPANDED: usize = 20 * MAX_LENGTH;
const WRITERS: [&str; 13] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];

/// Joined, the tokens are the text again.
pub fn tokens(text: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let quoted = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#;
        let words = r"[A-Za-z_$][A-Za-z0-9_$]*|\.?[0-9](?:[eE][+-]|[A-Za-z0-9_.])*";
        let operators = r"<<=|>>=|\+\+|--|->|[-+*/%&|^<>=!]=|&&|\|\||<<|>>|::";
        Regex::new(&format!("(?s){quoted}|{words}|{operators}| +|.")).expect("it is valid")
    });
    TOKEN.find_iter(text).map(|token| token.as_str()).collect()
}

/// Refuses what could change the program. Calls are left to GDB, which also knows of overloaded operators.
pub fn check(text: &str, dialect: ExpressionLanguage) -> Result<(), String> {
    let tokens = tokens(text);
    let writes = |token: &&&str| WRITERS.contains(token) && (**token != "/=" || dialect == ExpressionLanguage::C);
    match tokens.iter().find(writes) {
        _ if text.trim().is_empty() => Err("an expression is needed".into()),
        _ if text.len() > MAX_LENGTH => Err(format!("an expression can have at most {MAX_LENGTH} bytes")),
        _ if text.contains(|character: char| character.is_control() && character != '\t') => {
            Err("an expression cannot hold control characters".into())
        }
        _ if tokens.contains(&"$_shell") => Err("`$_shell` would run a command each time that it is read".into()),
        Some(&"=") => Err("`=` would change the program; to compare, write `==`".into()),
        Some(writer) => Err(format!("`{writer}` would change the program")),
        None => Ok(()),
    }
}

/// The expression to send to GDB for the user's text. It is valid in every lane of the wave.
pub fn prepare(lookup: &Lookup, site: &EvaluationContext, text: &str) -> Fact<String> {
    check(text, site.dialect).map_err(Unavailable::because)?;
    let text = text.replace('\t', " ");
    if let Some(name) = spaces::misplaced_shared(lookup, site, variable_names(&text))?.first() {
        return Err(spaces::why_misplaced(name));
    }
    let in_wave = |built_in| Ok(WaveInGrid::of(lookup, site.context.thread)?.map(|wave| wave.expression(built_in)));
    expand(&tokens(&text), site.dialect, &in_wave)
}

/// The words of an expression that may be variables.
fn variable_names(text: &str) -> Vec<String> {
    let tokens: Vec<_> =
        [""].into_iter().chain(tokens(text)).chain([""]).filter(|token| !token.starts_with(' ')).collect();
    let is_variable = |around: &&[&str]| {
        is_identifier(around[1])
            && !around[1].starts_with(|first: char| first.is_ascii_digit())
            && Vector::named(around[1]).is_none()
            && ![".", "->", "::"].contains(&around[0])
            && !["(", "#", "::"].contains(&around[2])
    };
    tokens.windows(3).filter(is_variable).map(|around| around[1].to_owned()).collect()
}

/// What to send to GDB for a breakpoint's condition, which GDB evaluates in whichever wave reaches it.
pub fn prepare_condition(text: &str, dialect: ExpressionLanguage) -> Fact<String> {
    check(text, dialect).map_err(Unavailable::because)?;
    let text = text.trim().replace('\t', " ");
    expand(&tokens(&text), dialect, &|built_in| Ok(built_in_from_position(built_in, dialect)))
}

/// ROCgdb gives a wave's and a lane's position only as text: `(3,0,0)/1` and `[37,0,0]`. [`DefineAxisFunction`] reads a
/// number out of those. `blockDim` and `gridDim` are left to GDB.
fn built_in_from_position(built_in: BuiltIn, dialect: ExpressionLanguage) -> Option<String> {
    let position = match built_in.vector {
        _ if dialect != ExpressionLanguage::C => return None,
        Vector::ThreadIdx => "$_lane_workgroup_pos",
        Vector::BlockIdx => "$_dispatch_pos",
        _ => return None,
    };
    Some(format!("{AXIS_FUNCTION}({position},{})", built_in.axis))
}

/// The expression that is 1 where `expression` is not zero.
pub fn truth(expression: &str, dialect: ExpressionLanguage) -> String {
    match dialect {
        ExpressionLanguage::C => format!("!!({expression})"),
        ExpressionLanguage::Fortran => format!(".not.(.not.({expression}))"),
    }
}

/// The functions that are worked out without a call. `@` is the argument.
pub(super) fn function(name: &str, dialect: ExpressionLanguage) -> Option<&'static str> {
    Some(match (dialect, name.to_ascii_lowercase().as_str()) {
        (ExpressionLanguage::C, "isnan") => "(@!=@)",
        (ExpressionLanguage::C, "isinf") => "(@==@&&@-@!=0)",
        (ExpressionLanguage::C, "isfinite") => "(@-@==0)",
        (ExpressionLanguage::C, "abs" | "fabs" | "fabsf") => "(@<0?-@:@)",
        (ExpressionLanguage::Fortran, "isnan" | "ieee_is_nan") => "(@.ne.@)",
        (ExpressionLanguage::Fortran, "isinf") => "((@.eq.@).and.(@-@ .ne. 0))",
        (ExpressionLanguage::Fortran, "isfinite" | "ieee_is_finite") => "(@-@ .eq. 0)",
        _ => return None,
    })
}

/// `None` leaves the name to GDB.
type BuiltIns<'a> = &'a dyn Fn(BuiltIn) -> Fact<Option<String>>;

fn expand(mut tokens: &[&str], dialect: ExpressionLanguage, built_in: BuiltIns) -> Fact<String> {
    let mut text = String::new();
    while let [first, rest @ ..] = tokens {
        let is_member =
            text.trim_end().ends_with("->") || dialect == ExpressionLanguage::C && text.trim_end().ends_with('.');
        tokens = match (function(first, dialect).zip(argument(rest)), rest) {
            (Some((template, (argument, after))), _) if !is_member => {
                text.truncate(text.strip_suffix("std::").map_or(text.len(), str::len));
                text += &template.replace('@', &format!("({})", expand(argument, dialect, built_in)?));
                after
            }
            (_, [".", axis, after @ ..]) if !is_member && let Some(named) = BuiltIn::named(first, axis) => {
                text += &built_in(named)?.unwrap_or_else(|| format!("{first}.{axis}"));
                after
            }
            _ => {
                text += first;
                rest
            }
        };
        if text.len() > MAX_EXPANDED {
            return Err(Unavailable::because("the expression nests too deeply"));
        }
    }
    Ok(text)
}

/// The tokens inside a leading pair of parentheses, and those after it.
fn argument<'a, 'b>(tokens: &'a [&'b str]) -> Option<(&'a [&'b str], &'a [&'b str])> {
    let tokens = tokens[tokens.iter().position(|token| !token.starts_with(' '))?..].strip_prefix(&["("])?;
    let mut depth = 1;
    let end = tokens.iter().position(|token| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        depth == 0
    })?;
    Some((&tokens[..end], &tokens[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_writes_but_not_comparisons_or_text() {
        for write in ["x = 1", "a[i++]", "x <<= 1", "--x", "x /= 2", "$_shell(\"ls\")", "x\n-exec-run", " "] {
            assert!(check(write, ExpressionLanguage::C).is_err(), "{write}");
        }
        for read in ["x == 1", "x <= -1 || y != 1e-3", "c == '='", "$_streq(s, \"a = \\\"b++\")", "a - -b"] {
            assert_eq!(check(read, ExpressionLanguage::C), Ok(()), "{read}");
        }
        assert_eq!(check("x /= 2", ExpressionLanguage::Fortran), Ok(()));
    }

    #[test]
    fn expands_functions_and_built_ins() {
        let expanded = |text: &str| expand(&tokens(text), ExpressionLanguage::C, &|_| Ok(Some("3u".into())));
        assert_eq!(expanded("std::isnan (a[f(1)]) && s.isnan(x)").unwrap(), "((a[f(1)])!=(a[f(1)])) && s.isnan(x)");
        assert_eq!(expanded("blockIdx.x + p->blockIdx.x + isnan").unwrap(), "3u + p->blockIdx.x + isnan");
        assert!(expanded(&("isinf(".repeat(100) + "x" + &")".repeat(100))).is_err());
    }
}
