// The SDKs take what `paddock env` prints, and report a wrong key as their own error.
import assert from 'node:assert/strict'

for (const name of ['e2b', 'e2b-2.45']) {
  const { Sandbox, AuthenticationError } = await import(name)
  await assert.rejects(Sandbox.list({ apiKey: 'e2b_' + '0'.repeat(40) }).nextItems(), AuthenticationError)
  await Sandbox.list().nextItems().catch((error) => assert.ok(!(error instanceof AuthenticationError), error))
}
