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
