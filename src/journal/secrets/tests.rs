use proptest::prelude::*;

use super::*;
use crate::mi;

fn secrets(value: &str) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.learn(b"API_TOKEN", value.as_bytes());
    secrets
}

#[track_caller]
fn check(value: &str, lines: &[&str], expected: &[&str]) {
    let mut lines: Vec<Vec<u8>> = lines.iter().map(|&line| line.into()).collect();
    secrets(value).mask_records(&mut lines);
    assert_eq!(lines.iter().map(|line| line.to_str_lossy()).collect_vec(), expected);
}

#[test]
fn a_secret_has_a_whole_word_in_its_name_and_eight_characters() {
    for name in ["API_TOKEN", "KEY", "aws_secret_access_key", "PGPASSWORD", "db.password", "apiKey", "S3KEY2"] {
        assert!(is_secret_name(name.as_bytes()), "{name}");
    }
    for name in ["MAX_TOKENS", "KEYBOARD", "MONKEY", "TOKENIZERS_PARALLELISM", "PWD", "BYPASS"] {
        assert!(!is_secret_name(name.as_bytes()), "{name}");
    }
    assert!(secrets("1234567").is_empty() && secrets("/proc/self").is_empty() && !secrets("12345678").is_empty());
}

#[test]
fn masks_strings_that_are_escaped_or_cut_short() {
    check(
        r#"a"b\cé-secret"#,
        &[r#"^done,value="0x10 \"a\\\"b\\\\c\\303\\251-secret\"""#],
        &[r#"^done,value="0x10 \"****************************\"""#],
    );
    check("0123456789abcdef", &[r#"~"$1 = \"3456789abc\"...\n""#], &[r#"~"$1 = \"**********\"...\n""#]);
}

#[test]
fn masks_memory_arrays_and_registers() {
    let memory = |contents| format!(r#"^done,memory=[{{begin="0x10",contents="{contents}"}}]"#);
    check("hunter22", &[&memory("3d68756e746572323200")], &[&memory("3d2a2a2a2a2a2a2a2a00")]);
    check("hunter22", &[r#"^done,value="0x32327265746e7568""#], &[r#"^done,value="******************""#]);
    let binary = |spell: fn(u8) -> String| format!(r#"~"{{{}}}""#, "hunter22".bytes().map(spell).join(", "));
    check("hunter22", &[&binary(|byte| format!("{byte:08b}"))], &[&binary(|_| "*".repeat(8))]);
    let children = |value: &dyn Fn(u8) -> String| {
        let child = |(index, byte)| format!(r#"child={{exp="{}",value="{}"}}"#, index + 100, value(byte));
        format!("^done,children=[{}]", "hunter22".bytes().enumerate().map(child).join(","))
    };
    let spelt = |byte| format!("{byte} '{}'", char::from(byte));
    check("hunter22", &[&children(&spelt)], &[&children(&|byte| "*".repeat(spelt(byte).len()))]);
}

#[test]
fn masks_a_dump_that_comes_in_many_records() {
    let dump =
        [r#"~"0x4028 <key+104>:\t0x68\t0x75""#, r#"~"\t0x6e\t0x74\n""#, r#"~"0x402c <key+108>:\t0x7265\t0x3232\n""#];
    let masked =
        [r#"~"0x4028 <key+104>:\t****\t****""#, r#"~"\t****\t****\n""#, r#"~"0x402c <key+108>:\t******\t******\n""#];
    check("hunter22", &dump, &masked);
}

#[test]
fn leaves_the_names_of_files_alone() {
    let stop = |value| format!(r#"*stopped,frame={{args=[{{value="{value}"}}],fullname="/src/postgres/main.c"}}"#);
    check("postgres", &[&stop("postgres")], &[&stop("********")]);
}

#[test]
fn masks_output_that_arrives_in_parts() {
    let mut secrets = secrets("correct-horse");
    let masked = ["is corr", "ect-ho", "rse!"].map(|part| {
        let mut bytes = Vec::from(part);
        secrets.mask_stream((DebuggerId(0), None), &mut bytes);
        bytes
    });
    assert_eq!(masked.concat().as_bstr(), "is corr*********!");
}

#[test]
fn knows_a_command_that_sets_a_secret() {
    for line in ["set env MY_TOKEN=correct horse", " set  environment MY_KEY correct-horse", "set env KEY = 12345678"] {
        assert!(Secrets::default().are_in(line), "{line}");
    }
    assert!(!Secrets::default().are_in("set env MAX_TOKENS=409600000"));
}

proptest! {
    #![proptest_config(crate::seeded(256))]
    #[test]
    fn a_masked_record_is_still_one_string(value in r#"[a-f0-9"\\é\n' ]{12,30}"#, before in r#"[a-f0-9"\\' ]{0,6}"#) {
        prop_assume!(value.as_bytes().windows(PIECE).all(|piece| piece.iter().unique().count() > 2));
        let mut lines = [format!("^done,value={}", mi::quote(format!("{before}{value}{before}"))).into_bytes()];
        secrets(&value).mask_records(&mut lines);
        let results = mi::Results::parse(&lines[0][b"^done".len()..]).expect("it is still MI");
        let text = results.get("value").text();
        prop_assert!(value.as_bytes().windows(PIECE).all(|piece| !text.as_bytes().contains_str(piece)));
    }
}
