// node test/bench/install-shop.mjs: for the benchmarks that run in the testbed, where no package can be fetched.
import { installedShop } from './rig.mjs';

console.log(installedShop());
