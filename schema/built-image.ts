/** What an image task made. It lives on the engine. */
export interface BuiltImage {
  id: string;
  tags: string[];
  /** The registry's digest of each tag that was pushed. */
  digests: Record<string, string>;
  /** The ids of the images that it was built from, by name. */
  bases: Record<string, string>;
  /** Ids by platform, where the engine cannot hold several platforms as one image. `id` is then one of them. */
  parts?: Record<string, string>;
}
