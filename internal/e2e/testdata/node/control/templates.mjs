import assert from 'node:assert/strict'
import { mkdirSync, writeFileSync } from 'node:fs'
import { generations, inEachGeneration, run, until } from './lib.mjs'

const [otherKey, username, password] = process.argv.slice(2)
const fileContextPath = `${process.cwd()}/context`
mkdirSync(`${fileContextPath}/src`, { recursive: true })
for (const name of ['a.txt', 'b.txt', 'src/c.txt']) writeFileSync(`${fileContextPath}/${name}`, `${name} `)

const app = ({ Template, waitForFile }) =>
  Template({ fileContextPath })
    .fromBaseImage()
    .setEnvs({ WORD: 'built' })
    .setWorkdir('/app')
    .copy('src', 'src')
    .copy('a.txt', '/opt/a.txt', { user: 'root', mode: 0o600 })
    .runCmd('cat /proc/sys/kernel/random/uuid >stamp; echo stamped $WORD')
    .setStartCmd('echo $$ >/tmp/pid; exec sleep 999', waitForFile('/tmp/pid'))

const stamps = new Set()
await inEachGeneration({
  async 'build and tag'(sdk, generation) {
    const { Sandbox, Template, BuildError } = sdk
    const [name, logs] = [`app-${generation}`, []]
    assert.equal(await Template.exists(name), false)
    const built = await Template.build(app(sdk), name, { cpuCount: 1, memoryMB: 512, onBuildLogs: (entry) => logs.push(entry.message) })
    assert.ok(logs.includes(generation === 'newest' ? 'stamped built' : 'CACHED'), logs.join('\n'))
    assert.deepEqual([await Template.exists(name), await Template.aliasExists('base')], [true, true])

    assert.deepEqual(await Template.assignTags(name, ['v1', 'v2']), { buildId: built.buildId, tags: ['v1', 'v2'] })
    await Template.removeTags(name, 'v2')
    assert.deepEqual((await Template.getTags(built.templateId)).map(({ tag }) => tag), ['default', 'v1'])
    await assert.rejects(Sandbox.create(`${name}:v2`), /404/)
    const sandbox = await Sandbox.create(`${name}:v1`)
    assert.equal(await run(sandbox, 'echo $PWD $WORD $(cat src/c.txt /proc/$(cat /tmp/pid)/comm) $(stat -c %U:%a src/c.txt /opt/a.txt)'), '/app built src/c.txt sleep user:644 root:600')
    assert.deepEqual(await sandbox.getInfo().then((info) => [info.templateId, info.cpuCount, info.memoryMB]), [built.templateId, 1, 512])
    stamps.add(await run(sandbox, 'cat stamp'))

    await assert.rejects(Template.build(Template().fromTemplate(name).runCmd('exit 7'), name), (error) => error instanceof BuildError && /7/.test(error.message))
    assert.equal((await Template.getTags(built.templateId))[0].buildId, built.buildId)
    const started = await Template.buildInBackground(Template().fromAWSRegistry('a.example.com/b', { accessKeyId: 'a', secretAccessKey: 'b', region: 'c' }), name)
    await until('the refusal', async () => (await Template.getBuildStatus(started)).reason?.message.includes('fromAWSRegistry'))
  },
})

const { Sandbox, Template, waitForPort, waitForProcess, waitForURL } = generations.newest
await Template.build(app(generations.newest), 'app-newest', { apiKey: otherKey })
assert.equal(stamps.size, 1, 'a team has its own cache')
assert.ok(!stamps.has(await run(await Sandbox.create('app-newest', { apiKey: otherKey }), 'cat stamp')), "and no other team's")

const dockerfile = 'FROM base\nWORKDIR /srv/app\nCOPY --chown=user:user a.txt b.txt ./\n'
await Template.build(Template({ fileContextPath }).fromDockerfile(dockerfile), 'docker')
assert.equal(await run(await Sandbox.create('docker'), 'echo $PWD $(cat *) $(stat -c %U *)'), '/srv/app a.txt b.txt user user')

const tools = 'registry.example.com/private/tools:1'
await Template.build(Template().fromImage(tools, { username, password }), 'pulled')
await assert.rejects(Sandbox.create(tools, { apiKey: otherKey }), /404/)
await assert.rejects(Template.build(Template().fromImage(tools), 'pulled', { apiKey: otherKey }), /refused the pull/)
const hollow = () => Template().fromImage('hollow.example.com/tools:1')
await assert.rejects(Template.build(hollow(), 'pulled', { apiKey: otherKey }), /has no image/)
await Template.build(hollow(), 'pulled') // the team that has the blobs does not fetch them again
await assert.rejects(Template.build(Template().fromImage(`${new URL(process.env.E2B_API_URL).host}/tools:1`), 'inward'), /: a key may not pull from [^ ]+ it is unknown, private or denied/)
for (const [distribution, image] of Object.entries({ Alpine: 'alpine', Arch: 'archlinux', Bun: 'oven/bun', Debian: 'debian', Fedora: 'fedora', Node: 'node', Python: 'python', Ubuntu: 'ubuntu' })) {
  await assert.rejects(Template.build(Template()[`from${distribution}Image`](), 'named'), new RegExp(`"${image}:.*names no registry`))
}

const served = [waitForPort(8000), waitForURL('http://localhost:8000'), waitForProcess('python3')].map((ready) => `(${ready.getCmd()})`).join(' && ')
const helpers = Template({ fileContextPath })
  .fromTemplate('docker')
  .skipCache()
  .setUser('root')
  .copyItems([{ src: 'src/c.txt', dest: '/srv/app/' }])
  .makeSymlink('c.txt', 'link')
  .setStartCmd('python3 -m http.server 8000', `${served} && ! ${waitForPort(8001).getCmd()}`)
await Template.build(helpers, 'helpers')
assert.equal(await run(await Sandbox.create('helpers'), 'echo $(id -un) $(curl -fsS localhost:8000/link)'), 'root src/c.txt')
await assert.rejects(Template.build(Template().fromTemplate('mcp-gateway').addMcpServer('exa'), 'gateway'), /mcp-gateway.*not found/)

// The lab has no packages, so each installer is a script that notes how it was called, and by whom.
const installers = Template()
  .fromBaseImage()
  .runCmd(`install -m 666 /dev/null /asked; for tool in apt-get pip npm bun; do
    printf '#!/bin/sh\\necho $(id -un) \${0##*/} $* >>/asked' >/usr/local/bin/$tool; chmod +x /usr/local/bin/$tool; done`, { user: 'root' })
  .aptInstall('jq')
  .pipInstall('rich')
  .npmInstall('chalk', { g: true })
  .bunInstall('zod')
  .runCmd('git init -q origin && git -C origin -c user.name=Test -c user.email=test@example.invalid commit -q --allow-empty -m cloned')
  .gitClone('origin', 'copy')
  .setReadyCmd(generations.newest.waitForTimeout(1000))
await Template.build(installers, 'installers')
const installed = await Sandbox.create('installers')
assert.equal(
  await run(installed, 'cat /asked; git -C copy log --format=%s'),
  'root apt-get update\nroot apt-get install -y jq\nroot pip install rich\nroot npm install -g chalk\nuser bun install zod\ncloned',
)
assert.ok(installed.getMcpUrl().includes(installed.sandboxId))
await assert.rejects(installed.getMcpToken(), generations.newest.FileNotFoundError)
await assert.rejects(Template.build(Template().fromGCPRegistry(tools, { serviceAccountJSON: { type: 'made-up' } }), 'gcp'), /refused the pull/)
const devcontainer = Template().fromTemplate('devcontainer').betaDevContainerPrebuild('.').betaSetDevContainerStart('.')
await assert.rejects(Template.build(devcontainer, 'dev'), /devcontainer.*not found/)
