//! Reads a demangled C++ or Rust name as a path, so that it can be matched and shortened.
//!
//! ```text
//! <app::Var as app::Node>::eval        app, Var, eval     and by its trait: app, Node, eval
//! std::vector<int>::push_back          std, vector, push_back
//! core::num::<impl u64>::pow           u64, pow
//! ```

use crate::binary::Symbol;

/// Types nest within `<… as …>` no deeper than this in real names.
const MAX_NESTING: usize = 8;
/// The C++ operators that look like brackets. Where one starts another, the longer comes first.
const OPERATORS: [&str; 13] = [
    "()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">",
];

/// The marks that GCC and Clang give to the body of a coroutine. Its own symbol only starts it.
const COROUTINE_BODIES: [&str; 2] = [".actor", ".resume"];

/// What stands between two `::`.
#[derive(Clone, Debug)]
struct Part {
    name: String,
    /// Its generic arguments and parameters, without spaces.
    arguments: String,
}

/// A name's parts, outermost first.
#[derive(Clone, Debug, Default)]
struct NamePath {
    by_type: Vec<Part>,
    /// For a method of a Rust trait, the path with the trait in place of the type.
    by_trait: Option<Vec<Part>>,
}

/// The parts of a name without generic arguments, parameters and traits, outermost first.
pub(crate) fn plain_parts(name: &str) -> Vec<String> {
    let parts = NamePath::parse(name, 0).by_type;
    parts.into_iter().map(|part| part.name).collect()
}

impl NamePath {
    fn parse(text: &str, nesting: usize) -> Self {
        let mut path = Self::default();
        for (index, piece) in split_outside_brackets(text, "::").into_iter().enumerate() {
            let inner = piece.strip_prefix('<').and_then(|it| it.strip_suffix('>'));
            match inner.filter(|_| nesting < MAX_NESTING) {
                Some(inner) if index == 0 || inner.starts_with("impl ") => {
                    path = Self::of_impl(inner, nesting + 1);
                }
                Some(_) => {
                    let generic = path.by_type.last_mut().into_iter();
                    generic.for_each(|part| part.arguments = without_spaces(piece));
                }
                None if piece.is_empty() || piece == "(anonymous namespace)" => {}
                None => {
                    let part = Part::parse(piece);
                    path.by_trait
                        .iter_mut()
                        .for_each(|it| it.push(part.clone()));
                    path.by_type.push(part);
                }
            }
        }
        path
    }

    /// Reads `Type`, `Type as Trait`, `impl Type` or `impl Trait for Type`.
    fn of_impl(text: &str, nesting: usize) -> Self {
        let pieces = match text.strip_prefix("impl ") {
            Some(rest) => split_outside_brackets(rest, " for ")
                .into_iter()
                .rev()
                .collect(),
            None => split_outside_brackets(text, " as "),
        };
        let mut paths = pieces.into_iter().map(|piece| {
            let prefixes = ["&", "*const ", "*", "mut ", "dyn "].iter();
            let bare = prefixes.fold(piece, |rest, prefix| rest.trim_start_matches(prefix));
            Self::parse(bare, nesting).by_type
        });
        Self {
            by_type: paths.next().unwrap_or_default(),
            by_trait: paths.next(),
        }
    }
}

impl Part {
    fn parse(text: &str) -> Self {
        // In Go's `main.(*T).run` the bracket is a part of the name.
        let opens = |&at: &usize| {
            at != 0 && b"<([".contains(&text.as_bytes()[at]) && text.as_bytes()[at - 1] != b'.'
        };
        let start = outside_brackets(text).find(opens).unwrap_or(text.len());
        let end = text[start..].rfind(['>', ')', ']']);
        let end = end.map_or(start, |last| start + last + 1);
        // A mark such as `.cold` or `@plt` names other code, so it stays.
        let (name, arguments) = match &text[end..] {
            "" | " const" => (text[..start].trim().to_owned(), &text[start..]),
            mark if mark.starts_with(['.', '@']) => {
                (text[..start].to_owned() + mark, &text[start..end])
            }
            _ => (text.to_owned(), ""),
        };
        Self {
            name,
            arguments: without_spaces(arguments),
        }
    }

    /// Arguments count only as far as they were typed.
    fn is_meant_by(&self, typed: &Self) -> bool {
        let mark = self.name.strip_prefix(&typed.name);
        mark.is_some_and(|it| it.is_empty() || COROUTINE_BODIES.contains(&it))
            && (self.arguments.starts_with(&typed.arguments)
                || typed.arguments.starts_with('(') && self.arguments.contains(&typed.arguments))
    }
}

fn without_spaces(text: &str) -> String {
    text.replace(' ', "")
}

/// The offsets of the bytes that no bracket encloses. An opening bracket is one of them.
fn outside_brackets(text: &str) -> impl Iterator<Item = usize> {
    let (bytes, mut depth, mut resume) = (text.as_bytes(), 0_usize, 0);
    (0..bytes.len()).filter(move |&at| {
        let (before, rest) = bytes.split_at(at);
        if let Some(earlier) = before.strip_suffix(b"operator")
            && !earlier.last().copied().is_some_and(is_in_identifier)
            && let Some(sign) = OPERATORS.iter().find(|it| rest.starts_with(it.as_bytes()))
        {
            resume = at + sign.len();
        }
        let is_outside = depth == 0 && at >= resume;
        match rest[0] {
            _ if at < resume => {}
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if before.ends_with(b"-") => {}
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outside
    })
}

fn is_in_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for at in outside_brackets(text) {
        if at >= start && text.as_bytes()[at..].starts_with(separator.as_bytes()) {
            pieces.push(text[start..at].trim());
            start = at + separator.len();
        }
    }
    pieces.push(text[start..].trim());
    pieces
}

/// A function's name as a user typed it. Outer scopes, generic arguments, parameters and a Rust
/// trait may be left out. A leading `::` says that no scope was.
#[derive(Clone, Debug)]
pub(crate) struct NamePattern {
    text: String,
    path: NamePath,
    /// A word that every matching name holds, mangled or not. It may be empty.
    keyword: String,
}

impl NamePattern {
    pub(crate) fn new(text: &str) -> Self {
        let path = NamePath::parse(text, 0);
        // Operators and closures are not spelled out in a mangled name.
        let names = path.by_type.iter().rev().map(|part| &part.name);
        let mut names = names.filter(|it| !it.starts_with("operator") && !it.starts_with('{'));
        let words = names.next().into_iter();
        let words =
            words.flat_map(|name| name.split(|it: char| !it.is_ascii_alphanumeric() && it != '_'));
        let keyword = words.max_by_key(|word| word.len());
        Self {
            text: text.to_owned(),
            keyword: keyword.unwrap_or_default().to_owned(),
            path,
        }
    }

    /// Lets a search pass over most names without demangling them.
    pub(crate) fn keyword(&self) -> &str {
        &self.keyword
    }

    pub(crate) fn matches(&self, symbol: &Symbol) -> bool {
        let has_parameters = || self.text.contains('(') && symbol.name.contains(&self.keyword);
        symbol.is_called(&self.text)
            || self.matches_name(&symbol.name)
            || self.ends_word_of(&symbol.name)
            || has_parameters() && self.matches_name(&symbol.signature())
    }

    /// Go and JITs have their own ways to write a scope: `main.fib`, `int Demo.fib(int)`,
    /// `JS:*fib /app.js:1:13` and `py::fib:/app.py` are all `fib`.
    fn ends_word_of(&self, name: &str) -> bool {
        let is_candidate = name.contains(&self.text) && !name.contains('<');
        let mut words = name.split(' ').filter(|_| is_candidate);
        words.any(|word| {
            let word = word.split_once(":/").map_or(word, |(before, _file)| before);
            let parameters = word.rfind('(').filter(|&at| !word[..at].ends_with('.'));
            let scope = word[..parameters.unwrap_or(word.len())].strip_suffix(&self.text);
            scope.is_some_and(|scope| scope.ends_with(['.', ':', ';', '*', '~', '^', '+']))
        })
    }

    /// Like [`Self::matches`], for a name that is already demangled.
    pub(crate) fn matches_name(&self, name: &str) -> bool {
        if !name.contains(&self.keyword) || self.path.by_type.is_empty() {
            return false;
        }
        let fits = |parts: &Vec<Part>, typed: &Vec<Part>| {
            let mut pairs = parts.iter().rev().zip(typed.iter().rev());
            (parts.len() == typed.len()
                || parts.len() > typed.len() && !self.text.starts_with("::"))
                && pairs.all(|(part, typed)| part.is_meant_by(typed))
        };
        let NamePath { by_type, by_trait } = NamePath::parse(name, 0);
        let trait_fits = |typed| by_trait.as_ref().is_some_and(|parts| fits(parts, typed));
        match &self.path.by_trait {
            Some(typed) => fits(&by_type, &self.path.by_type) && trait_fits(typed),
            None => fits(&by_type, &self.path.by_type) || trait_fits(&self.path.by_type),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_names_keep_the_type_and_the_function() {
        for (name, plain) in [
            ("<app::Var as app::Node>::eval", "app Var eval"),
            ("<&mut a::B<fn() -> u8> as c::D>::e::<u8>", "a B e"),
            ("<<a::B as c::D>::E as f::G>::h", "a B E h"),
            ("core::num::<impl u64>::pow", "u64 pow"),
            (
                "a::<impl b::C<T> for d::E>::f::{{closure}}",
                "d E f {{closure}}",
            ),
            ("std::map<int, a::B>::operator[]", "std map operator[]"),
            ("(anonymous namespace)::K<int>::operator<", "K operator<"),
            (
                "f(int)::{lambda(a::B)#1}::operator()",
                "f {lambda(a::B)#1} operator()",
            ),
            ("grow<Shape>.cold", "grow.cold"),
            ("a::name[abi:cxx11]@plt", "a name@plt"),
            ("main.(*Parser).next", "main.(*Parser).next"),
            ("é<é>é", "é<é>é"),
        ] {
            assert_eq!(plain_parts(name).join(" "), plain);
        }
        let nested = format!("{}a{}", "<".repeat(9000), ">".repeat(9000));
        assert_eq!(plain_parts(&nested).len(), 1);
    }

    #[test]
    fn other_languages_end_a_scope_in_other_ways() {
        let is_fib = |name| NamePattern::new("fib").ends_word_of(name);
        let right = "main.fib|a/b.(*T).fib|int A.fib(int, int)|JS:*fib /a.js:1:3|py::fib:/a.py";
        let wrong = "main.myfib|fib A.run(fib)|JS:*run /fib:1:3|py::run:/a.fib|JS:*fibo a.js:1";
        right.split('|').for_each(|it| assert!(is_fib(it), "{it}"));
        wrong.split('|').for_each(|it| assert!(!is_fib(it), "{it}"));
    }

    #[test]
    fn a_typed_name_may_leave_out_scopes_arguments_and_the_trait() {
        let matches = |typed: &str| {
            NamePattern::new(typed).matches_name("<app::Var<u8, 3> as app::Node>::eval")
        };
        let right =
            "eval|Var::eval|::app::Var::eval|Node::eval|<Var as Node>::eval|Var<u8,3> :: eval";
        let wrong = "val|ar::eval|::eval|app::eval|<Var as Other>::eval|Var<u16>::eval|Var|::";
        right.split('|').for_each(|it| assert!(matches(it), "{it}"));
        wrong
            .split('|')
            .for_each(|it| assert!(!matches(it), "{it}"));
    }
}
