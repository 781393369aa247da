import assert from 'node:assert';
import fs from 'node:fs';

const greeting = fs.readFileSync('out/greeting.txt', 'utf8').trim();
assert.match(greeting, /^Hello, .+!$/);
console.log(greeting);
