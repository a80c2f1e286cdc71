//! What `:memory` was asked to show, and where and what that is at this stop.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context as _, Result, bail};
use itertools::Itertools;

use super::element::{ElementType, NumberFormat};
use crate::inspect::lanes::read;
use crate::inspect::{expression, spaces, variables};
use crate::protocol::*;
use crate::session::Lookup;

/// More than any address space holds, and small enough that no product of ours overflows.
pub const MAX_ELEMENTS: u64 = 1 << 56;

/// `EXPRESSION [as TYPE COUNT|ROWSxCOLUMNS LOOK]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemoryRequest {
    pub expression: String,
    pub element: Option<ElementType>,
    pub count: Option<u64>,
    pub columns: Option<u64>,
    pub look: Option<MemoryView>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryView {
    Hex,
    Array,
    Heat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    pub start: Pointer,
    pub element: ElementType,
    /// Nothing tells where the memory behind a pointer ends.
    pub count: Option<u64>,
    /// Of a matrix, whose rows follow one another.
    pub columns: Option<u64>,
}

impl FromStr for MemoryRequest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().replace('\t', " ");
        let keyword = text.to_ascii_lowercase().rfind(" as ");
        let (expression, words) = keyword.map_or((&*text, ""), |at| (&text[..at], &text[at + 4..]));
        expression::check(expression, ExpressionLanguage::Fortran).map_err(anyhow::Error::msg)?;
        let mut request = Self { expression: expression.trim().to_owned(), ..Self::default() };
        request.amend(words)?;
        Ok(request)
    }
}

impl fmt::Display for MemoryRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let shape = self
            .count
            .map(|count| self.columns.map_or(count.to_string(), |columns| format!("{}x{columns}", count / columns)));
        let look = self.look.map(|look| look.word().to_owned());
        let words = [self.element.map(|element| element.to_string()), shape, look].into_iter().flatten().join(" ");
        write!(formatter, "{}{}{words}", self.expression, if words.is_empty() { "" } else { " as " })
    }
}

impl MemoryView {
    pub const ALL: [Self; 3] = [Self::Array, Self::Heat, Self::Hex];

    pub fn word(self) -> &'static str {
        match self {
            Self::Hex => "hex",
            Self::Array => "array",
            Self::Heat => "heat",
        }
    }
}

impl MemoryRequest {
    /// Takes the words that follow `as`.
    pub fn amend(&mut self, words: &str) -> Result<()> {
        for word in words.to_ascii_lowercase().split_whitespace() {
            match MemoryView::ALL.into_iter().find(|look| look.word() == word) {
                Some(look) => self.look = Some(look),
                None if word.starts_with(|first: char| first.is_ascii_digit()) => self.read_shape(word)?,
                None => self.element = Some(word.parse()?),
            }
        }
        Ok(())
    }

    fn read_shape(&mut self, word: &str) -> Result<()> {
        let sizes = word.split(['x', '×']).map(|size| size.parse::<u64>().ok().filter(|size| *size > 0));
        let (count, columns) = match sizes.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[count]) => (Some(count), None),
            Some(&[rows, columns]) => (rows.checked_mul(columns), Some(columns)),
            _ => bail!("`{word}` is neither a count such as 1024 nor a shape such as 16x64"),
        };
        let count = count.filter(|count| *count <= MAX_ELEMENTS);
        (self.count, self.columns) = (Some(count.with_context(|| format!("{word} is more than any memory"))?), columns);
        Ok(())
    }

    /// A pointer shows what it points to, any other object shows itself, and a mere number is an address.
    pub fn locate(&self, lookup: &Lookup, context: Context) -> Fact<Region> {
        let (guard, site) = (read::evaluation_settings(lookup), variables::site(lookup, context)?);
        let (guard, text) = (guard?, expression::prepare(lookup, &site, &self.expression)?);
        let number =
            |expression| lookup.get(AddressOf { site: site.clone(), guard: guard.clone(), expression }).copied();
        // GDB itself refuses `first@count` of more than 64 KiB.
        let repeated = text.rsplit_once('@').filter(|(_, count)| is_balanced(count));
        let subject = repeated.map_or(&*text, |(first, _)| first).to_owned();
        let type_name = lookup.get(TypeOf { site: site.clone(), guard: guard.clone(), expression: subject.clone() })?;
        let (declared, address_of) = match site.dialect {
            ExpressionLanguage::C => (DeclaredType::read(type_name), "&"),
            ExpressionLanguage::Fortran => (DeclaredType::read_fortran(type_name), "loc"),
        };
        let (start, bytes, element) = if declared.is_pointer && repeated.is_none() {
            (number(format!("&*({subject})"))?, None, declared.element)
        } else {
            let times = repeated.map_or(Ok(1), |(_, count)| number(count.into()).map(|count| count.address.0));
            match (number(format!("{address_of}({subject})")), number(format!("sizeof({subject})"))) {
                (Ok(start), size) => {
                    let bytes = size?.address.0.saturating_mul(times?);
                    let element = if declared.is_pointer { Some(ElementType::ADDRESS) } else { declared.element };
                    // An array declared without a size has none for GDB.
                    (start, Some(bytes).filter(|bytes| *bytes > 0), element)
                }
                (Err(Unavailable::Refused(why)), _)
                    if repeated.is_none() && declared.is_integer() && !why.contains("optimized") =>
                {
                    (number(subject)?, None, None)
                }
                (Err(unavailable), _) => return Err(unavailable),
            }
        };
        let is_bare =
            start.space == AddressSpace::Global && context.lane.is_some() && lookup.target.capabilities().lanes;
        let start = spaces::with_space(start.address.0).filter(|_| is_bare).unwrap_or(start);
        let natural = element.unwrap_or(ElementType::BYTE);
        let element = self.element.unwrap_or(natural);
        let row = declared.columns.map(|columns| columns.saturating_mul(natural.bytes) / element.bytes);
        Ok(Region {
            start,
            element,
            count: self.count.or(bytes.map(|bytes| bytes.div_ceil(element.bytes).min(MAX_ELEMENTS))),
            columns: self.columns.or(row.filter(|row| (1..=MAX_ELEMENTS).contains(row) && self.count.is_none())),
        })
    }
}

fn is_balanced(text: &str) -> bool {
    text.matches(['(', '[']).count() == text.matches([')', ']']).count()
}

impl Region {
    pub fn len(&self) -> u64 {
        self.count.unwrap_or(MAX_ELEMENTS)
    }

    pub fn pointer(&self, index: u64) -> Pointer {
        self.start.plus(index * self.element.bytes)
    }

    /// `[3][37]` in a matrix, else `[229]`.
    pub fn subscript(&self, index: u64) -> String {
        self.columns.map_or(format!("[{index}]"), |columns| format!("[{}][{}]", index / columns, index % columns))
    }

    /// `16×64 f32`, `1024 f32` or `f32`.
    pub fn shape(&self) -> String {
        match (self.count, self.columns) {
            (Some(count), Some(columns)) => format!("{}×{columns} {}", count.div_ceil(columns), self.element),
            (Some(count), None) => format!("{count} {}", self.element),
            (None, _) => self.element.to_string(),
        }
    }
}

/// What a type, as `ptype` prints it, says about memory.
#[derive(Debug, PartialEq)]
pub(super) struct DeclaredType {
    is_pointer: bool,
    is_array: bool,
    pub element: Option<ElementType>,
    pub columns: Option<u64>,
}

impl DeclaredType {
    pub fn read(text: &str) -> Self {
        let text = text.split(" __attribute__").next().unwrap_or(text);
        let (base, declarator) = match text.split_once('{').zip(text.rsplit_once('}')) {
            Some(((head, _), (_, tail))) => (head.split(" : ").next().unwrap_or(head), tail),
            None => text.split_at(text.find(['*', '[', '(', '&']).unwrap_or(text.len())),
        };
        // HIP's `float4` is a row of floats.
        let base = base.split_once("HIP_vector_type<").and_then(|(_, rest)| rest.split(',').next()).unwrap_or(base);
        let base =
            base.split_whitespace().filter(|word| !["const", "volatile", "struct", "class"].contains(word)).join(" ");
        let marks: String =
            declarator.chars().filter(|mark| mark.is_ascii_digit() || "*[]()".contains(*mark)).collect();
        let sizes = marks.split('[').skip(1).map(|size| size.trim_end_matches(']').parse::<u64>().ok()).collect_vec();
        let is_pointer = marks.contains("(*)") || marks.ends_with('*');
        let holds_pointers = marks.matches('*').count() > usize::from(is_pointer);
        Self {
            is_pointer,
            is_array: !is_pointer && !sizes.is_empty(),
            element: if holds_pointers { Some(ElementType::ADDRESS) } else { ElementType::of_c_type(&base) },
            columns: ElementType::of_c_type(&base)
                .and(sizes.iter().skip(usize::from(!is_pointer)).last().copied().flatten()),
        }
    }

    /// `real(kind=4) (2,3)`. The first index runs fastest, so it counts the columns.
    fn read_fortran(text: &str) -> Self {
        let (name, rest) = text.split_once("(kind=").unwrap_or(("", ""));
        let (bytes, bounds) = rest.split_once(')').unwrap_or_default();
        let kind = [("real", NumberFormat::Float), ("integer", NumberFormat::Signed)]
            .into_iter()
            .find(|(known, _)| *known == name);
        let element = kind.zip(bytes.parse().ok()).map(|((_, kind), bytes)| ElementType::new(kind, bytes));
        let first = bounds.split_once('(').and_then(|(_, bounds)| bounds.split_once(',')).map(|(first, _)| first);
        let columns = first.and_then(|bounds| {
            let (low, high) = bounds.split_once(':').unwrap_or(("1", bounds));
            high.parse::<i64>().ok()?.abs_diff(low.parse().ok()?).checked_add(1)
        });
        let element = element.filter(|element| ElementType::ALL.contains(element));
        Self { is_pointer: false, is_array: bounds.contains('('), element, columns: element.and(columns) }
    }

    fn is_integer(&self) -> bool {
        !self.is_array && self.element.is_some_and(|element| !element.is_float())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_request_in_any_order_and_letter_case() {
        let request: MemoryRequest = " out + 4\tAS 16X64  F32 heat".parse().unwrap();
        let element = "f32".parse().ok();
        let expected = MemoryRequest {
            expression: "out + 4".into(),
            element,
            count: Some(1024),
            columns: Some(64),
            look: Some(MemoryView::Heat),
        };
        assert_eq!(request, expected);
        assert_eq!(request.to_string(), "out + 4 as f32 16x64 heat");
        assert!("i <= 3 ? a : b".parse::<MemoryRequest>().is_ok());
        for bad in ["", "p++", "p = q", "p <<= 1", "p as f33", "p as 0", "p as 1x2x3", "p as 9999999999x9999999999"] {
            assert!(bad.parse::<MemoryRequest>().is_err(), "{bad}");
        }
    }

    #[test]
    fn reads_types() {
        for (text, is_pointer, element, columns) in [
            ("const float * restrict", true, "f32", None),
            ("unsigned long [256]", false, "u64", None),
            ("double [2][4][8]", false, "f64", Some(8)),
            ("short (*)[8]", true, "i16", Some(8)),
            ("float (&)[4]", false, "f32", None),
            ("int **", true, "x64", None),
            ("int *[4]", false, "x64", None),
            ("struct __half {\n    _Float16 data;\n} *", true, "f16", None),
            ("struct HIP_vector_type<float, 4u> : public base<float, 4u> {\n} *", true, "f32", None),
            ("struct box {\n    int sides[3];\n} [2][2]", false, "", None),
            ("void *", true, "", None),
        ] {
            let declared = DeclaredType::read(text);
            assert_eq!(
                (declared.is_pointer, declared.element, declared.columns),
                (is_pointer, element.parse().ok(), columns),
                "{text}"
            );
        }
    }
}
