//! Taking a code apart from the left.

pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    pub fn next_if(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        self.0.chars().next().filter(|&next| is_wanted(next)).inspect(|next| self.0 = &self.0[next.len_utf8()..])
    }

    pub fn digit(&mut self) -> Option<u8> {
        self.next_if(|c| c.is_ascii_digit()).map(|digit| digit as u8 - b'0')
    }

    /// At most 65535, which bounds what a width can allocate.
    pub fn number(&mut self) -> Option<usize> {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits.parse::<u16>().ok().inspect(|_| self.0 = rest).map(usize::from)
    }

    pub fn quoted(&mut self) -> Option<&'a str> {
        let quote = self.0.chars().next().filter(|first| ['\'', '"'].contains(first))?;
        let (text, rest) = self.0[1..].split_once(quote)?;
        self.0 = rest;
        Some(text)
    }

    /// `value`, if all of the code has been taken.
    pub fn finish<T>(&self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}
