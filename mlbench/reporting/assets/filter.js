// Which cases a filter's terms pick.
"use strict";

const filter = (() => {
  const LETTER = "[\\p{L}\\p{N}_]";

  // A whole term: `size=16` is not in `batch_size=16`, `size=160`, `size=16.5` or `size=16-bit`.
  // A `*` stands for the rest of a word.
  function pattern(term) {
    const body = term.split(/\*+/).map((part) => part.replace(/[\\^$.+?()[\]{}|/]/g, "\\$&")).join("\\S*");
    return new RegExp(`(?<!${LETTER}-?|\\d\\.)${body}(?![-.]?${LETTER})`, "iu");
  }

  // A term that names some case is not looked for in messages, or `jax` would also pick "differs from jax".
  function matching(cases, text) {
    const tests = text.split(/\s+/).filter(Boolean).map(pattern).map((term) => {
      const field = cases.some((each) => term.test(each.words)) ? "words" : "messages";
      return (each) => term.test(each[field]);
    });
    return new Set(cases.filter((each) => tests.every((test) => test(each))));
  }

  return { matching };
})();
