"""Turns text into terms, for passages and queries alike.

`normalize` folds characters, and `lexer` cuts the result into characters and tokens. `tokenizer`,
`word_delimiter` and `stemming` give a token its terms, `numbers` adds more, and `terms` makes them
integers. `batch` and `chunks` reach the same terms many times faster, for passages.
"""
