import fs from 'node:fs';

const name = fs.readFileSync('src/name.txt', 'utf8').trim();
fs.mkdirSync('out', { recursive: true });
fs.writeFileSync('out/greeting.txt', `Hello, ${name}!\n`);
console.log('Wrote out/greeting.txt');
