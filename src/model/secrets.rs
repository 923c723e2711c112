//! Keeps what a request has sent out of what is shown of its answer. A server may quote the token
//! that it refuses.

use super::CompactSort;
use percent_encoding::percent_decode_str;

pub struct Secrets {
    /// The longest first, since one may hold another.
    words: Vec<String>,
    /// A shorter one, such as the tenant `1`, is also a part of harmless words and numbers, and is
    /// hidden only where it stands alone.
    distinct_bytes: usize,
}

impl Secrets {
    /// Each word of these values, and of the values in the URL's query.
    pub fn of_request(
        values: impl IntoIterator<Item: AsRef<[u8]>>,
        query: Option<&str>,
        distinct_bytes: usize,
    ) -> Secrets {
        let given =
            values.into_iter().map(|value| String::from_utf8_lossy(value.as_ref()).into_owned());
        let of_query = query.unwrap_or_default().split('&').flat_map(|pair| {
            let value = pair.split_once('=').map_or(pair, |(_, value)| value);
            [value.into(), percent_decode_str(value).decode_utf8_lossy().into_owned()]
        });
        let values = Vec::from_iter(given.chain(of_query));
        let words = values.iter().flat_map(|value| value.split_whitespace());
        let mut secrets = Vec::from_iter(words.map(String::from));
        secrets.order_by_key(|secret| std::cmp::Reverse(secret.len()));
        Secrets { words: secrets, distinct_bytes }
    }

    pub fn hidden_in(&self, text: &str) -> String {
        self.words
            .iter()
            .fold(text.to_owned(), |text, secret| without(&text, secret, self.distinct_bytes))
    }
}

fn without(text: &str, secret: &str, distinct_bytes: usize) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_inside_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if !is_inside_word || secret.len() >= distinct_bytes {
            result.extend([&text[copied..start], "***"]);
            copied = end;
        }
    }
    result + &text[copied..]
}
