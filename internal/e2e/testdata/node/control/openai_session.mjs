// What the Agents SDK's client does beyond the example: terminals, saved workspaces, and pausing between runs.
import assert from 'node:assert/strict'
import { Manifest } from '@openai/agents/sandbox'
import { E2BSandboxClient } from '@openai/agents-extensions/sandbox/e2b'
import { Sandbox } from 'e2b'

const manifest = new Manifest({ entries: { 'a/state': { type: 'file', content: 'saved' } } })
for (const workspacePersistence of ['tar', 'snapshot']) {
  const session = await new E2BSandboxClient({ workspacePersistence }).create(manifest)
  const saved = await session.persistWorkspace()
  await session.execCommand({ cmd: 'echo later >a/state' })
  await session.hydrateWorkspace(saved)
  assert.match(await session.execCommand({ cmd: 'cat a/state' }), /saved/, workspacePersistence)
  await session.close()
}

const client = new E2BSandboxClient({ pauseOnExit: true, exposedPorts: [8000], timeout: 600, env: { GREETING: 'hello' } })
const first = await client.create(manifest)
assert.match(await first.execCommand({ cmd: 'whoami', runAs: 'root' }), /^root$/m)
const { host } = await first.resolveExposedPort(8000)
assert.equal(host, `8000-${first.state.sandboxId}.localhost`)
await first.close()
assert.equal((await Sandbox.getInfo(first.state.sandboxId)).state, 'paused')
const second = await client.resume(first.state)
assert.equal(second.state.sandboxId, first.state.sandboxId)
let output = await second.execCommand({ cmd: 'read name; echo "$GREETING, $name"', tty: true, yieldTimeMs: 250 })
const sessionId = Number(output.match(/session ID (\d+)/)[1])
for (let chars = 'Ada\n', tries = 0; !output.includes('hello, Ada'); chars = '') {
  assert.ok(tries++ < 100, output)
  output += await second.writeStdin({ sessionId, chars, yieldTimeMs: 250 })
}
await second.close()
await Sandbox.kill(second.state.sandboxId)
