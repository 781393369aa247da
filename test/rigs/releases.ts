/** The commit of each release, whose stored data every later one must be able to use. */
export const RELEASES = {
  '0.1.0': '900dacda9a077fb6b34587d7ff57abed4919973a',
};
