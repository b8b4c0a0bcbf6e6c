import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { all, call, inEachGeneration, run, until } from './lib.mjs'

const minutes = 60_000
const sleeps = async (sandbox, pid) => (await run(sandbox, `cat /proc/${pid}/comm || true`)) === 'sleep'
async function startSleeper(sandbox) {
  const { pid } = await sandbox.commands.run('exec sleep 999', { background: true, timeoutMs: 0 })
  await until('the shell to become sleep', () => sleeps(sandbox, pid))
  return pid
}
const becomes = (sandbox, state) => until(`the state ${state}`, async () => (await sandbox.getInfo()).state === state)

await inEachGeneration({
  async 'create, list and kill'({ Sandbox, SandboxNotFoundError }) {
    const metadata = { 'a b': '100% & =+ ü' }
    const first = await Sandbox.create({ metadata, envs: { WORD: 'hello' } })
    const second = await Sandbox.create('base')
    assert.equal(await run(first, 'echo $WORD $E2B_SANDBOX_ID'), `hello ${first.sandboxId}`)
    const info = await first.getInfo()
    assert.deepEqual([info.state, info.templateId, info.metadata, info.lifecycle], ['running', 'base', metadata, { onTimeout: 'kill', autoResume: false }])
    assert.deepEqual(await Sandbox.getFullInfo(first.sandboxId).then((full) => full.sandboxId), first.sandboxId)

    await first.files.write('bytes', new Uint8Array([0, 255, 1]).buffer)
    await second.files.write('bytes', new Uint8Array([2, 254]).buffer)
    assert.deepEqual([...(await first.files.read('bytes', { format: 'bytes' }))], [0, 255, 1])
    assert.deepEqual([...(await second.files.read('bytes', { format: 'bytes' }))], [2, 254])

    const [metric] = await first.getMetrics()
    assert.ok(metric.memUsed > 0 && metric.memUsed < metric.memTotal && metric.diskTotal > 0, JSON.stringify(metric))
    assert.deepEqual(await first.getMetrics({ end: new Date(1000) }), [])

    await second.pause()
    const ids = async (options) => (await all(Sandbox.list(options))).map((listed) => listed.sandboxId)
    assert.equal((await Sandbox.list({ limit: 1 }).nextItems()).length, 1)
    assert.deepEqual(await ids({ limit: 1 }), [second.sandboxId, first.sandboxId])
    assert.deepEqual(await ids({ query: { metadata } }), [first.sandboxId])
    assert.deepEqual(await ids({ query: { state: ['paused'] } }), [second.sandboxId])
    const listed = async (query) => (await call('GET', `/v2/sandboxes?${query}`)).body.map((item) => item.sandboxID)
    assert.deepEqual(await listed('order=asc&template=base'), [first.sandboxId, second.sandboxId])
    assert.deepEqual([await listed('template=other'), await listed('startedAfter=2999-01-01T00:00:00Z')], [[], []])

    assert.deepEqual([await Sandbox.kill(second.sandboxId), await Sandbox.kill(second.sandboxId)], [true, false])
    await first.setTimeout(1000)
    await until('the timeout', async () => (await ids()).length === 0)
    assert.equal(await first.isRunning(), false)
    for (const gone of [() => first.getInfo(), () => first.connect(), () => first.pause(), () => first.setTimeout(1000), () => first.createSnapshot()]) {
      await assert.rejects(gone, SandboxNotFoundError)
    }
  },

  async 'connecting keeps the deadline and auto-pause'({ Sandbox }) {
    const sandbox = await Sandbox.create({ timeoutMs: 30 * minutes, lifecycle: { onTimeout: 'pause' } })
    const [{ endAt }, pid] = [await sandbox.getInfo(), await startSleeper(sandbox)]
    await Sandbox.connect(sandbox.sandboxId)
    assert.deepEqual((await sandbox.getInfo()).endAt, endAt)
    await sandbox.connect({ timeoutMs: 60 * minutes })
    assert.ok((await sandbox.getInfo()).endAt > endAt)
    for (const round of [1, 2]) {
      await sandbox.files.write('round', `${round}`)
      await sandbox.setTimeout(1000)
      await becomes(sandbox, 'paused')
      assert.equal(await sandbox.isRunning(), false)
      await assert.rejects(run(sandbox, 'true'))
      await sandbox.connect()
      assert.deepEqual([await sleeps(sandbox, pid), await sandbox.files.read('round')], [true, `${round}`])
    }

    // The operator's pause is the one that Paddock makes of an idle sandbox.
    execFileSync('paddock', ['pause', sandbox.sandboxId])
    assert.deepEqual([(await sandbox.getInfo()).state, await sandbox.isRunning(), await sleeps(sandbox, pid)], ['running', true, true])

    assert.deepEqual([await sandbox.pause({ keepMemory: false }), await sandbox.betaPause()], [true, false])
    await sandbox.connect()
    assert.deepEqual([await sleeps(sandbox, pid), await sandbox.files.read('round')], [false, '2'])
  },

  async 'auto-resume, fork and snapshots'({ Sandbox, SandboxError }, generation) {
    const sandbox = await Sandbox.create({ metadata: { from: 'parent' }, lifecycle: { onTimeout: 'pause', autoResume: true } })
    const pid = await startSleeper(sandbox)
    await sandbox.pause()
    assert.ok(await sleeps(sandbox, pid))
    assert.equal((await sandbox.getInfo()).state, 'running')

    const forks = await sandbox.fork({ count: 2 })
    assert.equal(new Set([sandbox, ...forks].map((each) => each.envdAccessToken)).size, 3)
    assert.deepEqual([await sleeps(forks[0], pid), (await forks[1].getInfo()).metadata], [true, { from: 'parent' }])

    const named = await sandbox.createSnapshot({ name: 'kept' })
    assert.deepEqual(named, { snapshotId: 'default/kept:default', names: ['default/kept:default'] })
    const nameless = await forks[0].createSnapshot()
    assert.deepEqual(await all(Sandbox.listSnapshots({ limit: 1 })), [nameless, named])
    assert.deepEqual(await all(sandbox.listSnapshots()), [named])
    const copy = await Sandbox.create(named.snapshotId)
    assert.ok(await sleeps(copy, pid))
    for (const { snapshotId } of [named, nameless]) {
      assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false])
    }
    await assert.rejects(Sandbox.create(named.snapshotId), SandboxError)
    if (generation === 'newest') {
      await copy.pause()
      await copy.connect({ onResume: 'reboot' })
      assert.equal(await sleeps(copy, pid), false)
    }
  },

  async 'what is not implemented is refused by name'({ Sandbox }) {
    await assert.rejects(Sandbox.create('base', { mcp: { exa: {} } }), /implement mcp/)
    await assert.rejects(Sandbox.create({ iam: { tokens: { a: { audience: 'a', tokenType: 'JWT-SVID' } } } }), /implement iam/)
    await assert.rejects(Sandbox.create({ network: { egressProxy: { address: 'proxy.example.com:1080' } } }), /egressProxy/)
    await assert.rejects(Sandbox.create('host'), /404/)
    for (const [name, body] of Object.entries({ secure: { secure: false }, gpu: { gpu: 1 }, dnsServers: { network: { dnsServers: ['192.0.2.1'] } } })) {
      assert.match((await call('POST', '/sandboxes', body)).body.message, new RegExp(name))
    }
    assert.deepEqual(await all(Sandbox.list()), [])
  },

  async 'an idempotency key makes one sandbox'({ Sandbox }, generation) {
    if (generation !== 'newest') return
    const idempotencyKey = crypto.randomUUID()
    const [a, b] = await Promise.all([Sandbox.create({ idempotencyKey }), Sandbox.create({ idempotencyKey })])
    assert.deepEqual([a.sandboxId, (await all(Sandbox.list())).length], [b.sandboxId, 1])
    await assert.rejects(Sandbox.create({ idempotencyKey, envs: { A: 'b' } }), /409/)
  },
})
