/** Far above real use. They make a broken or hostile file fail quickly. */
export const LIMITS = {
  fileBytes: 4 * 2 ** 20,
  nesting: 64,
  valuesAfterAliases: 1_000_000,
  charactersAfterAliases: 16_000_000,
  globLength: 4096,
  rangeLength: 1000,
  valueLength: 4_000_000,
  linkDepth: 256,
  instances: 20_000,
  linkedDefinitions: 100_000,
  extendDepth: 256,
  combinations: 256,
} as const;
