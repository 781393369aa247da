import type { UserIds } from '../container/tar';
import type { Client } from './client/client';
import type { Disk } from './disk';
import type { Images } from './images/images';
import type { Layers } from './layers/layers';
import type { Networks } from './networks/networks';
import type { WarmContainers } from './tasks/warm';
import type { Volumes } from './volumes';

export interface DockerParts {
  client: Client;
  disk: Disk;
  images: Images;
  networks: Networks;
  volumes: Volumes;
  layers: Layers;
  warm: WarmContainers;
  /** Both by image id. */
  imagesWithTools: Map<string, boolean>;
  imageUsers: Map<string, UserIds>;
}
