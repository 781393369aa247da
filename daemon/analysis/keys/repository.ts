// The `repository` of a cache, read as Docker reads an image's name.

const HOST = /^(?:[a-z\d](?:[a-z\d.-]*[a-z\d])?|\[[a-f\d:]+\])(?::\d{1,5})?$/i;
const NAME_PART = /^[a-z\d]+(?:(?:[._]|__|-+)[a-z\d]+)*$/;
const HUB = /^(?:(?:index|registry-1)\.)?docker\.io$/;
const THIS_MACHINE = /^(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?$/;

export interface Repository {
  /** With the protocol. */
  origin: string;
  /** Its path in the registry. */
  name: string;
}

/** Or what is wrong with it. As in hammerkit, a leading `https://` or `http://` says nothing. */
export function parseRepository(text: string, insecure?: boolean): Repository | string {
  const parts = text.replace(/^https?:\/\/|\/$/g, '').split('/');
  const [first = '', ...rest] = parts;
  const isHost = /[.:]|^localhost$/.test(first);
  const [host, path] = isHost && rest.length ? [first, rest] : ['docker.io', parts];
  // Docker would take `registry.example.com` for a name on its Hub.
  const isWellFormed = HOST.test(host) && URL.canParse(`https://${host}`) && path.every((part) => NAME_PART.test(part));
  if (!isWellFormed || (isHost && !rest.length))
    return '"repository" must look like registry.example.com/team/cache: in lower case, without a tag or a digest';
  if (HUB.test(host))
    return {
      origin: 'https://registry-1.docker.io',
      name: [...(path.length > 1 ? [] : ['library']), ...path].join('/'),
    };
  return { origin: `${(insecure ?? THIS_MACHINE.test(host)) ? 'http' : 'https'}://${host}`, name: path.join('/') };
}
