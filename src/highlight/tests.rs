//! Source in, coloured words out.

use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use super::{Arc, Highlighter, MAX_BLOCKS, Range, Style, Theme, block};
use crate::theme::ColourDepth;
use crate::theme::Role::{self, *};

struct Viewer {
    highlighter: Highlighter,
    woken: Receiver<()>,
    theme: Theme,
}

impl Viewer {
    fn new() -> Viewer {
        let (wake, woken) = mpsc::channel();
        let highlighter = Highlighter::new(move || _ = wake.send(()));
        let theme = Theme::load("dark", None, ColourDepth::True).unwrap();
        Viewer { highlighter, woken, theme }
    }

    /// Draws as a headless screenshot does: again after each wake, until nothing is awaited.
    fn settled(&mut self, file: &str, text: &Arc<str>, index: usize) -> Vec<(Range<usize>, Style)> {
        loop {
            let styles = self.highlighter.line(Path::new(file), text, index, &self.theme);
            if !self.highlighter.is_busy() {
                return styles;
            }
            self.woken.recv().unwrap();
        }
    }

    #[track_caller]
    fn check(&mut self, file: &str, text: &str, index: usize, expected: &[(&str, Role)]) {
        let line = text.lines().nth(index).unwrap();
        let styles = self.settled(file, &text.into(), index);
        assert!(styles.windows(2).all(|pair| pair[0].0.end <= pair[1].0.start));
        let words: Vec<_> = styles.into_iter().map(|(bytes, style)| (line[bytes].trim(), style)).collect();
        for &(word, role) in expected {
            assert!(words.contains(&(word, self.theme.style(role))), "{file}: {word} is not {role:?} in {words:?}");
        }
    }
}

#[test]
fn each_language_is_known_in_any_letter_case() {
    let mut viewer = Viewer::new();
    let mut check = |file, line, expected: &[_]| viewer.check(file, line, 0, expected);
    check(
        "a.HIP",
        "__global__ void scale(float *é) { return 2 * threadIdx.x; } // blockIdx",
        &[
            ("__global__", SyntaxGpu),
            ("void", SyntaxType),
            ("scale", SyntaxFunction),
            ("return", SyntaxKeyword),
            ("2", SyntaxNumber),
            ("threadIdx", SyntaxGpu),
            ("// blockIdx", SyntaxComment),
        ],
    );
    check(
        "a.cu",
        "void f() { k<<<1, 64>>>(\"dim3\"); }",
        &[("<<<", SyntaxGpu), (">>>", SyntaxGpu), ("\"dim3\"", SyntaxString)],
    );
    check("a.c", "#include <stdio.h>", &[("#include", SyntaxPreprocessor)]);
    check("/usr/include/c++/vector", "namespace std {", &[("namespace", SyntaxKeyword)]);
    check("a.cl", "__kernel void f() { get_global_id(0); }", &[("__kernel", SyntaxGpu), ("get_global_id", SyntaxGpu)]);
    check("a.F90", "x = 1 ! one", &[("1", SyntaxNumber), ("! one", SyntaxComment)]);
    check("a.f", "C     old", &[("C     old", SyntaxComment)]);
    check("a.py", "def f(): return 'x'", &[("def", SyntaxKeyword), ("'x'", SyntaxString)]);
    check("a.rs", "pub fn f() -> u8 { 1 }", &[("f", SyntaxFunction), ("u8", SyntaxType)]);
    assert_eq!(viewer.settled("notes.txt", &"int x;".into(), 0), []);
}

#[test]
fn a_comment_carries_over_blocks_and_crlf() {
    let mut viewer = Viewer::new();
    for lines_before in [block::LINES - 2, 100 * block::LINES - 2] {
        let text = "void f() {\r\n}\r\n".repeat(lines_before / 2) + "/*\r\n\r\nint x;\r\n*/ int y;";
        viewer.check("a.c", &text, lines_before + 2, &[("int x;", SyntaxComment)]);
        viewer.check("a.c", &text, lines_before + 3, &[("int", SyntaxType)]);
    }
}

#[test]
fn huge_files_are_coloured_and_huge_lines_are_not() {
    let mut viewer = Viewer::new();
    viewer.check("a.c", &"int x;\n".repeat(200_000), 199_999, &[("int", SyntaxType)]);
    let text = "1+".repeat(500_000) + "\nint x;";
    assert_eq!(viewer.settled("a.c", &text.as_str().into(), 0), []);
    viewer.check("a.c", &text, 1, &[("int", SyntaxType)]);
    assert_eq!(viewer.settled("a.c", &text.into(), usize::MAX), []);
}

#[test]
fn another_theme_needs_no_parse_but_another_text_does() {
    let (mut viewer, text) = (Viewer::new(), Arc::from("int x;"));
    viewer.settled("a.c", &text, 0);
    let light = Theme::load("light", None, ColourDepth::True).unwrap();
    let mut line = |text| viewer.highlighter.line(Path::new("a.c"), text, 0, &light);
    assert_eq!(line(&text), [(0..3, light.style(SyntaxType))]);
    assert_eq!(line(&Arc::from("int x;")), []);
}

#[test]
fn scrolling_far_keeps_few_blocks_and_ends_idle() {
    let (mut viewer, text) = (Viewer::new(), Arc::from("}\n".repeat(100 * block::LINES) + "int x;"));
    for index in (0..100).map(|block| block * block::LINES) {
        viewer.highlighter.line(Path::new("a.c"), &text, index, &viewer.theme);
    }
    assert_eq!(viewer.settled("a.c", &text, 100 * block::LINES).len(), 1);
    assert_eq!(viewer.highlighter.shared.lock().entries.len(), MAX_BLOCKS);
}
