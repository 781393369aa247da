/** A registry's host, a path in lower case, and a tag. */
export const IMAGE_TAG = /^([\w.-]+(:\d+)?\/)?[a-z0-9]+([._/-]+[a-z0-9]+)*(:\w[\w.-]{0,127})?$/;

/** Without its tag or digest. */
export function repositoryOf(image: string): string {
  return image.replace(/@.*/, '').replace(/:[^/]*$/, '');
}

export function withTag(image: string): string {
  return repositoryOf(image) === image ? `${image}:latest` : image;
}

/** `app` and `docker.io/library/app:latest` are one name. */
export function isSameImage(a: string, b: string): boolean {
  const shortest = (image: string) => withTag(image).replace(/^(docker\.io\/)?(library\/)?/, '');
  return shortest(a) === shortest(b);
}

/** Puts `shown` for the name. Engines also quote it piecemeal, as a host or in a URL, so the parts that `shown` lacks go too. */
export function withoutImage(text: string, name: string, shown: string): string {
  const written = new Set(['latest', ...shown.split(/:-|[/:@{}]/)]);
  const parts = name.split(/[/:@]/).filter((part) => part && !written.has(part));
  const anyOf = (words: string[]) => words.map((word) => word.replace(/\W/g, '\\$&')).join('|');
  const pattern = `(?<=^|[^\\w.-]|%[0-9A-F]{2})(?:(${anyOf([shown, withTag(name), name])})|${anyOf([...parts, name])})(?![\\w-]|\\.\\w|% )`;
  return text.replace(new RegExp(pattern, 'g'), (_, whole) => (whole ? shown : '…'));
}
