import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'

/** Runs the checks in order, and goes on after a failure so that all are reported. */
export async function inTurn(checks) {
  for (const [name, check] of Object.entries(checks)) {
    await check().catch((error) => {
      console.error(`FAILED: ${name}:`, error.stack)
      process.exitCode = 1
    })
  }
}

export async function until(what, condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 600, `gave up waiting for ${what}`)
    await sleep(100)
  }
}

export async function collect(items) {
  const all = []
  for await (const item of items) all.push(item)
  return all
}

/** A shell line that prints those of the lab's hosts that answer. */
export const probe = 'for h in a b banned; do curl -fsS -m 20 -o /dev/null https://$h.example.com 2>/dev/null && printf "$h "; done; true'
