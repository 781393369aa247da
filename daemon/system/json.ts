/** Above this many members, the text of a list would take more memory than is worth having at once. */
const MOST_AT_ONCE = 1000;

/** The text of `JSON.stringify`, for plain data, in pieces of a bounded size. */
export function* jsonPieces(value: unknown): Generator<string> {
  if (Array.isArray(value) && value.length > MOST_AT_ONCE) {
    for (let at = 0; at < value.length; at += MOST_AT_ONCE)
      yield (at ? ',' : '[') + JSON.stringify(value.slice(at, at + MOST_AT_ONCE)).slice(1, -1);
    yield ']';
  } else if (isRecord(value)) {
    let [text, separator] = ['{', ''];
    for (const key of Object.keys(value)) {
      const member = value[key];
      if (member === undefined) continue;
      text += `${separator}${JSON.stringify(key)}:`;
      separator = ',';
      for (const piece of typeof member === 'object' ? jsonPieces(member) : [JSON.stringify(member)]) {
        text += piece;
        if (text.length < 2 ** 16) continue;
        yield text;
        text = '';
      }
    }
    yield `${text}}`;
  } else yield JSON.stringify(value);
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
