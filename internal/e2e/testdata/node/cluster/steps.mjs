// Does one step for each line that it reads, so that a test can break things between them.
// A line is the step's name and arguments, as JSON. Sandboxes keep their SDK objects throughout.
import assert from 'node:assert/strict'
import { createHash, randomBytes } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { ALL_TRAFFIC, Sandbox, Secret, Template, Volume } from 'e2b'
import { all, call, run, until } from '../control/lib.mjs'

const boxes = {}
const volumes = {}
const lasting = { timeoutMs: 3_600_000 }
const through = (url) => (url ? { apiUrl: url, sandboxUrl: url } : {})
const failure = (promise) => promise.then(() => assert.fail('it did not fail'), (error) => error)
const sum = (bytes) => createHash('sha256').update(bytes).digest('hex')

// The value is in a shell's variable and nowhere on disk.
const keeper = 'mkfifo ask; value=$(head -c 12 /dev/urandom | md5sum); while :; do echo $value >ask; sleep 0.05; done'
const recall = (sandbox) => run(sandbox, 'until [ -p ask ]; do sleep 0.05; done; head -n 1 ask')
let ticker

const host = 'sales.example.com'
const networks = {
  open: { allowOut: [ALL_TRAFFIC] },
  withSecret: { allowOut: [host], denyOut: [ALL_TRAFFIC], rules: { [host]: [{ transform: { headers: { 'X-Key': Secret.fill('sales-key') } } }] } },
}

const steps = {
  async create(name, template = 'base', network, volumeMounts) {
    const sandbox = await Sandbox.create(template, { ...lasting, metadata: { name, suite: 'cluster' }, network: networks[network], volumeMounts })
    const keeping = await sandbox.commands.run(keeper, { background: true, timeoutMs: 0 })
    await keeping.disconnect()
    boxes[name] = { sandbox, value: await recall(sandbox) }
    assert.match(boxes[name].value, /^[0-9a-f]{32}/)
    return sandbox.sandboxId
  },
  async remembers(name) {
    assert.equal(await recall(boxes[name].sandbox), boxes[name].value)
  },
  run: (name, command) => run(boxes[name].sandbox, command),
  kill: async (name) => assert.equal(await boxes[name].sandbox.kill(), true),
  listed: async () => (await all(Sandbox.list())).map(({ metadata }) => metadata.name).sort().join(' '),

  // One command streams and others keep starting, until endTraffic checks that none lost or repeated anything.
  async beginTraffic(name) {
    const { sandbox } = boxes[name]
    const counting = sandbox.commands.run('i=0; until [ -e enough ]; do echo $((i += 1)); sleep 0.02; done; echo $i >counted', { timeoutMs: 0 })
    ticker = { counting, calls: 0, going: true }
    await run(sandbox, 'sleep 0.2')
    ticker.calling = (async () => {
      for (; ticker.going; ticker.calls++) await sandbox.commands.run('echo >>calls; sleep 0.05', { requestTimeoutMs: 600_000, timeoutMs: 0 })
    })()
    for (const each of [counting, ticker.calling]) each.catch(() => {}) // endTraffic reports it
  },
  async endTraffic(name) {
    const { sandbox } = boxes[name]
    ticker.going = false
    await ticker.calling
    assert.equal(Number(await run(sandbox, 'touch enough; wc -l <calls')), ticker.calls)
    const { stdout } = await ticker.counting
    const count = Number(await run(sandbox, 'cat counted'))
    assert.equal(stdout, Array.from({ length: count }, (_, i) => `${i + 1}\n`).join(''))
  },

  async files(name, url) {
    const sandbox = await Sandbox.connect(boxes[name].sandbox.sandboxId, { ...lasting, ...through(url) })
    const bytes = randomBytes(3_000_000)
    await sandbox.files.write('big', new Blob([bytes]).stream())
    assert.equal(sum(await sandbox.files.read('big', { format: 'bytes' })), sum(bytes))
    const signed = await sandbox.downloadUrl('big', { useSignatureExpiration: 600 })
    assert.equal(sum(new Uint8Array(await (await fetch(signed)).arrayBuffer())), sum(bytes))
    assert.equal((await fetch(signed.replace('big', 'other'))).status, 401)
  },
  async runThrough(name, url, command) {
    const { sandboxId, envdAccessToken } = boxes[name].sandbox
    return run(new Sandbox({ sandboxId, envdAccessToken, envdVersion: '0.6.13', ...through(url) }), command)
  },

  async makeHoldings(name) {
    await Secret.create('sales-key', 'made-up-key-7')
    await boxes[name].sandbox.createSnapshot({ name: 'saved' })
    writeFileSync('greeting.txt', 'built once')
    await Template.build(Template({ fileContextPath: process.cwd() }).fromBaseImage().copy('greeting.txt', '/opt/greeting.txt'), 'built')
  },
  async useHoldings(name) {
    const copy = await Sandbox.create('saved')
    assert.equal(await recall(copy), boxes[name].value)
    const built = await Sandbox.create('built')
    assert.equal(await run(built, 'cat /opt/greeting.txt'), 'built once')
    await Promise.all([copy.kill(), built.kill(), Sandbox.deleteSnapshot('saved')])
  },

  async makeVolume(name, url) {
    volumes[name] = await Volume.create(name, through(url))
    await volumes[name].writeFile('/from-api', name)
  },
  readVolume: (name, path) => volumes[name].readFile(path),
  async fillVolume(name) {
    const bytes = randomBytes(3_000_000)
    await volumes[name].writeFile('/big', new Blob([bytes]).stream())
    return sum(bytes)
  },
  async volumesAreAway(name) {
    await until('the loss', async () => /is away/.test((await call('POST', '/volumes', { name })).body.message))
    assert.match((await failure(Sandbox.create({ volumeMounts: { '/mnt/it': name } }))).message, /is away/)
  },
  destroyVolume: async (name) => assert.equal(await Volume.destroy(volumes[name].volumeId), true),
  destroyFails: async (name) => (await failure(Volume.destroy(volumes[name].volumeId))).message,
  snapshotFails: async (name) => (await failure(boxes[name].sandbox.createSnapshot())).message,

  // Of many creates at once through all replicas, as many succeed as the quota allows.
  async burst(apiKey, urls, count) {
    const tries = Array.from({ length: count }, (_, i) => Sandbox.create({ apiKey, metadata: { n: `${i}`, all: 'yes' }, ...through(urls[i % urls.length]) }))
    const outcomes = await Promise.allSettled(tries)
    for (const { reason } of outcomes) if (reason) assert.match(reason.message, /quota/)
    const made = outcomes.flatMap(({ value }) => value?.sandboxId ?? []).sort()
    const ids = async (query) => (await all(Sandbox.list({ apiKey, query, limit: 1 }))).map(({ sandboxId }) => sandboxId).sort()
    assert.deepEqual([await ids(), await ids({ metadata: { all: 'yes' } }), await ids({ metadata: { all: 'no' } })], [made, made, []])
    await Sandbox.pause(made[0], { apiKey })
    assert.deepEqual([await ids({ state: ['paused'] }), await ids({ state: ['running'] })], [made.slice(0, 1), made.slice(1)])
    assert.equal(await Sandbox.kill(made[0]), false, "another team's key reached it")
    return made
  },

  async createFails(pattern) {
    const { status, body } = await call('POST', '/v2/sandboxes', {})
    assert.equal(status, 503)
    assert.match(body.message, new RegExp(pattern))
  },
  async isLost(name) {
    const { sandbox } = boxes[name]
    await until('the loss', async () => (await call('GET', `/sandboxes/${sandbox.sandboxId}`)).status === 404)
    assert.match((await call('GET', `/sandboxes/${sandbox.sandboxId}`)).body.message, /it is lost with node/)
    assert.equal(await sandbox.isRunning(), false)
  },
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line)
  const outcome = await steps[name](...args).then((value) => ({ value }), (error) => ({ error: `${error.stack}\n${error.stderr ?? ''}` }))
  console.log(JSON.stringify(outcome))
}
process.exit()
