import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { Sandbox, Snapshot } from '@vercel/sandbox'
import { collect, inTurn, probe, until } from './lib.mjs'

const [addressOfB] = process.argv.slice(2)
const paddock = {
  token: process.env.E2B_API_KEY, teamId: 'any', projectId: 'any',
  fetch: (url, init) => fetch(String(url).replace('https://api.vercel.com', `${process.env.E2B_API_URL}/vercel`), init),
}
const create = (options) => Sandbox.create({ ...paddock, ...options })
const sandbox = await create({ name: 'first', env: { KEPT: 'kept' }, tags: { job: 'one' }, timeout: 900_000 })
const output = async (line, box = sandbox) => (await box.runCommand('sh', ['-c', line])).stdout()
const names = async (query) => (await collect(await Sandbox.list({ ...paddock, ...query }))).map((box) => box.name)

await inTurn({
  async commands() {
    const failed = await sandbox.runCommand({ cmd: 'sh', args: ['-c', 'echo $KEPT $A $PWD $(id -un); echo bad >&2; exit 3'], cwd: '/tmp', env: { A: 'a' }, sudo: true })
    assert.deepEqual([failed.exitCode, await failed.stdout(), await failed.stderr()], [3, 'kept a /tmp root\n', 'bad\n'])
    const again = await sandbox.getCommand(failed.cmdId)
    assert.deepEqual([again.exitCode, again.cwd, await again.stderr()], [3, '/tmp', 'bad\n'])
    assert.equal(await output('pwd'), '/vercel/sandbox\n')
    assert.ok((await output(`python3 -c 'print("€" * 700000)'`)) === `${'€'.repeat(700_000)}\n`)
    assert.equal((await sandbox.runCommand('no-such-program')).exitCode, 127)
    assert.equal((await sandbox.runCommand('sleep', ['60'], { timeoutMs: 200 })).exitCode, 124)
  },

  async 'streamed logs'() {
    // The second half of the character is written only once the first line has been heard.
    const script = String.raw`printf 'ready\303'; until [ -e go ]; do sleep 0.05; done; printf '\251'`
    const command = await sandbox.runCommand({ cmd: 'sh', args: ['-c', script], detached: true })
    const heard = []
    for await (const { data } of command.logs()) {
      heard.push(data)
      await sandbox.mkDir('go')
    }
    assert.deepEqual([heard, (await command.wait()).exitCode], [['ready', 'é'], 0])

    const sleeper = await sandbox.runCommand({ cmd: 'sleep', args: ['600'], detached: true })
    const ended = sleeper.wait()
    await sleeper.kill()
    assert.equal((await ended).exitCode, 143)
  },

  async files() {
    const bytes = randomBytes(600_000)
    await sandbox.writeFiles([
      { path: 'a/é.bin', content: bytes }, { path: '/tmp/run.sh', content: 'echo ran', mode: 0o755 }, { path: '.git/HEAD', content: 'head' },
    ])
    assert.ok(bytes.equals(await sandbox.readFileToBuffer({ path: 'é.bin', cwd: 'a' })))
    assert.equal(await sandbox.readFile({ path: 'missing' }), null)
    assert.equal(await output('/tmp/run.sh; stat -c %U a/é.bin; cat .git/HEAD'), 'ran\nuser\nhead')
    assert.deepEqual(await sandbox.fs.readdir('a'), ['é.bin'])
  },

  async network() {
    assert.equal(await output(probe), '')
    for (const [networkPolicy, reached] of [
      ['allow-all', 'a b '],
      [{ allow: ['*'], subnets: { deny: [`${addressOfB}/32`] } }, 'a '],
      [{ allow: ['b.example.com', 'banned.example.com'] }, 'b '],
      ['deny-all', ''],
    ]) {
      await sandbox.update({ networkPolicy })
      assert.deepEqual([await output(probe), sandbox.networkPolicy], [reached, networkPolicy])
    }
    const rules = (value) => ({ allow: { 'a.example.com': [{ transform: [{ headers: { 'X-Key': value } }] }] } })
    assert.deepEqual(await sandbox.updateNetworkPolicy(rules('made-up-value')), rules('<redacted>'))
    assert.equal(await output(probe), 'a ')
  },

  async 'stop and snapshots'() {
    const before = sandbox.expiresAt
    await sandbox.extendTimeout(60_000)
    assert.ok(sandbox.expiresAt - before >= 59_000)
    await output('echo stays >note')
    await sandbox.runCommand({ cmd: 'sleep', args: ['600'], detached: true })
    assert.equal((await sandbox.stop()).status, 'stopped')
    assert.equal(await output('cat note; pgrep -c sleep'), 'stays\n0\n')

    const { snapshotId } = await sandbox.snapshot()
    assert.equal((await Sandbox.get({ ...paddock, name: 'first' })).status, 'stopped')
    const copy = await create({
      name: 'second', source: { type: 'snapshot', snapshotId }, persistent: false, resources: { vcpus: 1 },
      networkPolicy: { allow: ['*.example.com'], subnets: { deny: [`${addressOfB}/32`] } },
    })
    assert.deepEqual([await output(`cat note; ${probe}`, copy), copy.memory], ['stays\na ', 2048])
    assert.deepEqual([await names({ limit: 1 }), await names({ tags: { job: 'one' } })], [['second', 'first'], ['first']])
    await copy.stop()
    await create({ persistent: false, timeout: 1000 }).catch(() => {}) // its time may be up before the answer
    await until('the timeout', async () => (await names()).length === 1)

    assert.deepEqual((await collect(await sandbox.listSnapshots())).map(({ id }) => id), [snapshotId])
    await (await Snapshot.get({ ...paddock, snapshotId })).delete()
    await assert.rejects(create({ source: { type: 'snapshot', snapshotId } }), /was not found/)
  },

  async refusals() {
    await assert.rejects(create({ ports: [3000] }), /not implement ports/)
    await assert.rejects(create({ region: 'iad1' }), /not implement the option "region"/)
    await assert.rejects(create({ source: { type: 'git', url: 'https://a.example.com' } }), /not implement a source of the type "git"/)
    await assert.rejects(create({ networkPolicy: { allow: { 'a.example.com': [{ forwardURL: 'https://b.example.com' }] } } }), /not implement forwardURL/)
    await assert.rejects(Sandbox.fork({ ...paddock, sourceSandbox: 'first' }), /not implement POST .*fork/)
  },
})
await sandbox.delete()
assert.deepEqual(await names(), [])
