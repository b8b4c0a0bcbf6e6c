// The test serves a.example.com and b.example.com, which echo a header, and inside.example.com at a private address.
import assert from 'node:assert/strict'
import { all, call, inEachGeneration, run } from './lib.mjs'

const [addressOfA, inside] = process.argv.slice(2)
const get = (sandbox, url, flags = '') => run(sandbox, `curl -fsS -m 20 ${flags} ${url} || echo blocked`)
const reaches = async (sandbox, url) => (await get(sandbox, url)) !== 'blocked'
const both = async (sandbox) => [await reaches(sandbox, 'https://a.example.com'), await reaches(sandbox, 'https://b.example.com')]

await inEachGeneration({
  async rules({ Sandbox, ALL_TRAFFIC }) {
    const sandbox = await Sandbox.create()
    assert.deepEqual(await both(sandbox), [false, false])
    const { logEntries } = (await call('GET', `/sandboxes/${sandbox.sandboxId}/logs`)).body
    assert.ok(logEntries.some((entry) => entry.level === 'warn' && entry.message.includes('a.example.com')))

    const named = { allowOut: ['a.example.com'], denyOut: [ALL_TRAFFIC] }
    for (const [network, reached] of [
      [named, [true, false]],
      [{ allowInternetAccess: true, denyOut: [addressOfA] }, [false, true]],
      [{ allowInternetAccess: true, denyOut: [`${addressOfA}/8`], allowOut: [addressOfA] }, [true, false]],
      [{ denyOut: [addressOfA] }, [false, false]],
      [{ allowInternetAccess: true }, [true, true]],
    ]) {
      await sandbox.updateNetwork(network)
      assert.deepEqual(await both(sandbox), reached, JSON.stringify(network))
    }
    assert.equal(await reaches(sandbox, 'https://banned.example.com'), false)
    await sandbox.updateNetwork({ allowOut: ['inside.example.com', inside], denyOut: [ALL_TRAFFIC] })
    assert.deepEqual([await reaches(sandbox, 'http://inside.example.com'), await reaches(sandbox, `http://${inside}`)], [false, false])
    await assert.rejects(sandbox.updateNetwork({ allowOut: ['a.example.com'] }), /400/)
    await assert.rejects(sandbox.updateNetwork({ ...named, allowOut: ['host.paddock.internal:80'] }), /400/)
    assert.deepEqual((await sandbox.getInfo()).network.allowOut, ['inside.example.com', inside])
  },

  async 'transforms and secrets'({ Sandbox, Secret, SecretNotFoundError, ALL_TRAFFIC }) {
    const made = await Secret.create('Api-Key', 'made-up-value-1', { metadata: { for: 'a' } })
    assert.deepEqual([made.name, made.version, await all(Secret.list())], ['api-key', 1, [made]])
    await assert.rejects(Secret.create('api-key', 'made-up-again'), /409/)
    const rules = {
      'a.example.com': [{ transform: { headers: { 'X-Key': `Bearer ${Secret.fill('Api-Key')}` } } }],
      '*.example.com': [{ transform: { headers: { 'X-Key': 'wild' } } }],
    }
    const sandbox = await Sandbox.create({ network: { allowOut: ['*.example.com'], denyOut: [ALL_TRAFFIC], rules } })
    // The origin answers with the header, and then with its last character, which is no secret.
    assert.match(await get(sandbox, 'https://a.example.com', '-H "X-Key: own"'), /^Bearer paddock-secret-\S+ 1$/)
    assert.equal(await get(sandbox, 'https://b.example.com'), 'wild d')
    assert.deepEqual((await sandbox.getInfo()).network.rules, rules)

    assert.equal((await Secret.update(made.secretId, 'made-up-value-2')).version, 2)
    assert.deepEqual((await Secret.getInfo('api-key')).metadata, { for: 'a' })
    assert.match(await get(sandbox, 'https://a.example.com'), / 2$/)
    assert.deepEqual([await Secret.destroy('api-key'), await Secret.destroy('api-key'), await Secret.exists('api-key')], [true, false, false])
    await assert.rejects(Secret.getInfo('api-key'), SecretNotFoundError)
    assert.deepEqual(await both(sandbox), [false, true])
    await sandbox.updateNetwork({ rules })
    assert.deepEqual(await both(sandbox), [false, false])
  },
})
