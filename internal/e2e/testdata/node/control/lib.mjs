import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'

export const generations = { newest: await import('e2b'), old: await import('e2b-2.45') }

// A BuildError's stack is the template's own, and leaves the message out.
process.on('uncaughtExceptionMonitor', (error) => console.error(error.message))

export async function until(what, condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 1800, `gave up waiting for ${what}`)
    await sleep(100)
  }
}

export const run = async (sandbox, command) => (await sandbox.commands.run(command)).stdout.trim()

export async function all(pages) {
  const items = []
  while (pages.hasNext) items.push(...(await pages.nextItems()))
  return items
}

/** Calls the API without an SDK. */
export async function call(method, path, body, headers = {}) {
  const reply = await fetch(process.env.E2B_API_URL + path, {
    method,
    body: body && JSON.stringify(body),
    headers: { 'X-API-Key': process.env.E2B_API_KEY, ...headers },
  })
  const text = await reply.text()
  return { status: reply.status, body: text && JSON.parse(text) }
}

/** Runs each check in each generation, and goes on after a failure so that all are reported. */
export async function inEachGeneration(checks) {
  for (const [generation, sdk] of Object.entries(generations)) {
    for (const [name, check] of Object.entries(checks)) {
      await check(sdk, generation).catch((error) => {
        console.error(`FAILED: ${name}, in the ${generation} SDK:`, error)
        process.exitCode = 1
      })
      for (const { sandboxId } of await all(sdk.Sandbox.list())) await sdk.Sandbox.kill(sandboxId)
    }
  }
}
