// Frameworks write variables with certain names into what they build, so those count in the key without being listed.

const VARIABLES: Record<string, string[]> = {
  next: ['NEXT_PUBLIC_*', 'NEXT_DEPLOYMENT_ID'],
  blitz: ['NEXT_PUBLIC_*'],
  vite: ['VITE_*'],
  astro: ['PUBLIC_*'],
  '@sveltejs/kit': ['VITE_*', 'PUBLIC_*'],
  'solid-start': ['VITE_*'],
  '@solidjs/start': ['VITE_*'],
  'react-scripts': ['REACT_APP_*'],
  'react-dev-utils': ['REACT_APP_*'],
  expo: ['EXPO_PUBLIC_*'],
  gatsby: ['GATSBY_*'],
  nuxt: ['NUXT_*', 'NITRO_*', 'SERVER_*'],
  nitropack: ['NITRO_*', 'SERVER_*'],
  nitro: ['NITRO_*', 'SERVER_*'],
  '@redwoodjs/core': ['REDWOOD_ENV_*'],
  '@remix-run/dev': ['REMIX_*'],
  '@sanity/cli': ['SANITY_STUDIO_*'],
  sanity: ['SANITY_STUDIO_*'],
  '@vue/cli-service': ['VUE_APP_*'],
};

export function frameworkVariables(dependencies: Record<string, string>): string[] {
  return [
    ...new Set(Object.keys(dependencies).flatMap((name) => (Object.hasOwn(VARIABLES, name) && VARIABLES[name]) || [])),
  ];
}
