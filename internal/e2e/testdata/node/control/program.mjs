// A program for E2B that knows nothing of Paddock.
import assert from 'node:assert/strict'
import { ALL_TRAFFIC, Sandbox, Secret } from '@e2b/code-interpreter'

await Secret.create('sales-key', 'made-up-key-7')
const sandbox = await Sandbox.create({
  network: {
    allowOut: ['a.example.com'],
    denyOut: [ALL_TRAFFIC],
    rules: { 'a.example.com': [{ transform: { headers: { 'X-Key': Secret.fill('sales-key') } } }] },
  },
})
await sandbox.files.write('site/sales.csv', '3,5,8')
await sandbox.commands.run('python3 -m http.server 8000 -d site', { background: true, timeoutMs: 0 })
const served = async (from) => (await from.commands.run('curl -fsS --retry 30 --retry-delay 1 --retry-connrefused localhost:8000/sales.csv')).stdout
assert.equal(await served(sandbox), '3,5,8')
await sandbox.runCode('import numpy, matplotlib.pyplot as plt\nbefore = numpy.loadtxt("site/sales.csv", delimiter=",")')

await sandbox.pause()
const resumed = await Sandbox.connect(sandbox.sandboxId)
const [fork] = await resumed.fork()
await fork.files.write('site/sales.csv', '1,2,3')
assert.deepEqual([await served(resumed), await served(fork)], ['3,5,8', '1,2,3'])

const { results } = await fork.runCode('plt.plot(before - numpy.loadtxt("site/sales.csv", delimiter=",")); plt.show()')
assert.equal(Buffer.from(results[0].png, 'base64').toString('latin1', 1, 4), 'PNG')
assert.deepEqual(results[0].chart.elements[0].points, [[0, 2], [1, 3], [2, 5]])

const { stdout } = await fork.commands.run('curl -fsS https://a.example.com')
assert.ok(stdout.endsWith(' 7\n') && !stdout.includes('made-up-key-7'), stdout)
await Promise.all([sandbox.kill(), fork.kill()])
