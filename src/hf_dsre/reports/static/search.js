// Searching as names are matched: without case or accents, and from the start of a word.

const UNSPACED = "\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Hangul}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}";
const OPENS_UNSPACED = new RegExp(`^[${UNSPACED}]`, "u");
const WORD_START = `(?<!(?![${UNSPACED}])[\\p{L}\\p{N}])`;

function fold(text, folding) {
  const lower = text.normalize("NFKD").toLowerCase();
  return lower.replace(/[^a-z0-9 ]/gu, (character) => folding[character] ?? character);
}

function wordPattern(word) {
  const escaped = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const startsAnywhere = OPENS_UNSPACED.test(word) || !/^[\p{L}\p{N}]/u.test(word);
  return new RegExp(startsAnywhere ? escaped : WORD_START + escaped, "u");
}

class Search {
  constructor(folding) {
    this.folding = folding;
    this.folded = new Map(); // many facts share a sentence
  }

  plain(text) {
    if (!this.folded.has(text)) this.folded.set(text, fold(text, this.folding));
    return this.folded.get(text);
  }

  // A test of a list of texts: whether each word of the query is in one of them.
  matcher(query) {
    const words = query.split(/\s+/).map((word) => fold(word, this.folding)).filter(Boolean);
    const patterns = words.map((word) => [word, wordPattern(word)]);
    const holds = (text, word, pattern) => text.includes(word) && pattern.test(text);
    return (texts) => patterns.every(([word, pattern]) => texts.some((text) => holds(this.plain(text), word, pattern)));
  }
}
