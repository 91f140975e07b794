//! Lets a name be typed in any letter case. DataFusion compares names exactly, so each word is given the spelling of
//! the column that it means, or else lower case.

use std::collections::{BTreeSet, HashMap};

use arrow::datatypes::{DataType, Fields};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Word};

/// The names of some tables' columns and of the fields in them, by their lower case.
#[derive(Default)]
pub(crate) struct Spellings(HashMap<String, BTreeSet<String>>);

impl Spellings {
    pub fn add(&mut self, fields: &Fields) {
        for field in fields {
            self.0.entry(field.name().to_lowercase()).or_default().insert(field.name().clone());
            if let DataType::Struct(members) = field.data_type() {
                self.add(members);
            }
        }
    }

    pub(super) fn are_all_lower_case(&self) -> bool {
        self.0.iter().all(|(lower, names)| names.iter().all(|name| name == lower))
    }

    /// Quoted names stay as they are: one may be an alias, which a client will look for in the result.
    pub(super) fn respell(&self, tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
        self.respell_if(tokens, |word| word.quote_style.is_none())
    }

    pub(super) fn respell_quoted_too(&self, tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
        self.respell_if(tokens, |word| word.quote_style.is_none() || self.0.contains_key(&word.value.to_lowercase()))
    }

    fn respell_if(&self, tokens: &[TokenWithSpan], is_chosen: impl Fn(&Word) -> bool) -> Vec<TokenWithSpan> {
        let mut tokens = tokens.to_vec();
        for token in &mut tokens {
            if let Token::Word(word) = &mut token.token
                && is_chosen(word)
            {
                word.value = self.spelling(&word.value);
            }
        }
        tokens
    }

    fn spelling(&self, typed: &str) -> String {
        let lower = typed.to_lowercase();
        let Some(names) = self.0.get(&lower) else { return lower };
        let only = names.first().filter(|_| names.len() == 1);
        names.get(typed).or(only).cloned().unwrap_or(lower)
    }
}
