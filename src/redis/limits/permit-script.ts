import { PERMIT_LIFE_MS, type Run } from './protocol.js';
import { tableScript } from './table-script.js';

export type PermitRequest = readonly [limit: number, holder: number, held: number, runs: readonly Run[]];

/**
 * A record is a list of (holder, permits, expiry). A holder always states all that it holds, so the one request takes,
 * renews and releases, mends a lost reply, and rebuilds what Redis has lost.
 */
export const PERMIT_SCRIPT = tableScript(`
local HOLDING, HOLDING_BYTES, LIFE_MS = '<ddd', 24, ${PERMIT_LIFE_MS}

local function decide(record, request)
  local limit, holder, held, runs = unpack(request)
  local used, holdings = held, {}
  for at = 1, record and #record or 0, HOLDING_BYTES do
    local other, permits, expiresAt = struct.unpack(HOLDING, record, at)
    if other ~= holder and expiresAt > now then
      used = used + permits
      holdings[#holdings + 1] = record:sub(at, at + HOLDING_BYTES - 1)
    end
  end

  local reply = {0, limit, 0, 0, 0, 0}
  for _, run in ipairs(runs) do
    local granted = max(0, min(run[2], floor((limit - used + EPSILON) / run[1])))
    used, held = used + granted * run[1], held + granted * run[1]
    local at = #reply
    reply[at + 1], reply[at + 2], reply[at + 3] = granted, 0, 0
  end
  reply[1], reply[3] = used, limit - used

  if held > 0 then holdings[#holdings + 1] = struct.pack(HOLDING, holder, held, now + LIFE_MS) end
  return reply, #holdings > 0 and table.concat(holdings), now + LIFE_MS
end`);
