use super::*;

const FAULT: &str = r#"{"format": 1, "outcome": "fault", "exit_code": null, "program": "./a"}"#;
const EXAMPLES: [(FileKind, &[u8]); 9] = [
    (FileKind::Report, br#"{"format": 1, "outcome": "stopped"}"#),
    (FileKind::Junit, br#"<testsuites name="wavebreak" tests="0" failures="0" errors="0"></testsuites>"#),
    (FileKind::Recording, b"\x28\xb5\x2f\xfd\0"),
    (FileKind::Asciicast, b"{\"version\":2,\"width\":80}\n[0.0,\"o\",\"\"]\n"),
    (FileKind::Png, b"\x89PNG\r\n\x1a\n\0"),
    (FileKind::Svg, b"<svg width=\"1\"><g font-family=\"'DejaVu Sans Mono',Menlo\"></g></svg>"),
    (FileKind::ScreenText, " replay  saxpy\n╭ Timeline ─╮\n".as_bytes()),
    (FileKind::Csv, b"1.5,-inf,NaN\n0x1f,2,3e-7\n"),
    (FileKind::Npy, b"\x93NUMPY\x01\0"),
];
const USERS_FILES: [&[u8]; 6] = [
    b"\x7fELF\x02\x01\0",
    b" my notes\n+-----+\n| a |\n+-----+\n",
    b"name,size\nx,1\n",
    br#"{"format": 1, "name": "mine"}"#,
    br#"<testsuites name="pytest" tests="0" failures="0" errors="0"></testsuites>"#,
    b"<svg width=\"1\"><circle/></svg>",
];

#[test]
fn only_an_empty_file_or_one_of_the_same_kind_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    for (kind, own) in EXAMPLES {
        for earlier in EXAMPLES.map(|(_, bytes)| bytes).into_iter().chain(USERS_FILES).chain([&b""[..]]) {
            let output = OutputFile::new(&path, kind);
            let may_replace = earlier == own || earlier.is_empty();
            let ways: [&dyn Fn() -> bool; 4] = [
                &|| output.write("new").is_ok(),
                &|| output.clear().is_ok(),
                &|| output.reserve("new").is_ok(),
                &|| output.create().is_ok(),
            ];
            for replace in ways {
                fs::write(&path, earlier).unwrap();
                assert_eq!(replace(), may_replace, "{kind:?} over {}", earlier.escape_ascii());
                assert!(may_replace || fs::read(&path).unwrap() == earlier);
            }
        }
    }
}

#[test]
fn findings_are_replaced_only_for_the_same_program() {
    let folder = tempfile::tempdir().unwrap();
    let output = OutputFile::new(folder.path().join("rank-0.json"), FileKind::Report);
    output.write(FAULT).unwrap();
    assert!(output.check().is_err());
    assert!(format!("{:#}", output.clone().about("./b").check().unwrap_err()).contains("another program, ./a"));
    output.clone().about("./a").write(FAULT.replace("null", "0")).unwrap();
    output.about("./b").check().unwrap();
}

#[test]
fn an_unfinished_draft_leaves_the_earlier_file() {
    let folder = tempfile::tempdir().unwrap();
    let output = OutputFile::new(folder.path().join("a.csv"), FileKind::Csv);
    output.write("1\n").unwrap();
    output.draft().unwrap().write_all(b"2").unwrap();
    assert_eq!(fs::read_to_string(&output.path).unwrap(), "1\n");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_link_and_permissions_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (target, link) = (folder.path().join("a.csv"), folder.path().join("link.csv"));
    fs::write(&target, "1\n").unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();
    OutputFile::new(&link, FileKind::Csv).reserve("2\n").unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&target).unwrap(), "2\n");
    assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o600);
}
