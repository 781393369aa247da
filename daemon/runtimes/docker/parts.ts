import type { Client } from './client';
import type { Images } from './images';
import type { Networks } from './networks';
import type { Volumes } from './volumes';

export interface DockerParts {
  client: Client;
  images: Images;
  networks: Networks;
  volumes: Volumes;
  /** By image id: whether it has what syncing needs. */
  imagesWithTools: Map<string, boolean>;
}
