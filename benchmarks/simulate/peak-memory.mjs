// Preloaded into the command under test: writes its peak resident memory, in KB, to descriptor 3 as it exits.
import { writeSync } from 'node:fs';

process.on('exit', () => writeSync(3, String(process.resourceUsage().maxRSS)));
