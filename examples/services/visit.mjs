import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

// A container reaches each of its needs by name.
const redis = net.connect(6379, 'redis').setEncoding('utf8');

let visits = 0;
for (let round = 0; round < 5; round++) {
  redis.write('INCR visits\r\n');
  const [reply] = await once(redis, 'data');
  visits = Number(reply.slice(1));
  console.log(`Visit ${visits}`);
  await sleep(400);
}
redis.end();

fs.mkdirSync('out', { recursive: true });
fs.writeFileSync('out/visits.txt', `${visits}\n`);
console.log('Wrote out/visits.txt');
