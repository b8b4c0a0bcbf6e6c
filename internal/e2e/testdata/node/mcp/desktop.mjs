// The sandbox runs Xvfb, with one window of xev that logs its events to /tmp/events.
import assert from 'node:assert/strict'
import { overStdio, until } from './lib.mjs'

const model = await overStdio(['mcp', '--image', process.argv[2]])
const events = async () => (await model.ok('run_command', { command: 'tr -d "\\n" </tmp/events' })).split(/(?=(?:Button|Key)(?:Press|Release) event)/)
const seen = async (kind, pattern) => (await events()).filter((event) => event.startsWith(kind)).map((event) => event.match(pattern).slice(1).join(' '))

const [picture] = (await model.call('screenshot')).content
const png = Buffer.from(picture.data, 'base64')
assert.deepEqual([picture.mimeType, png.readUInt32BE(16), png.readUInt32BE(20)], ['image/png', 640, 480])

await model.fails('click', { x: 640, y: 10 }, /outside the screen, which has 640 by 480/)
await model.fails('press_key', { keys: 'NoSuchKey' }, /No such key name/)
await model.ok('click', { x: 120, y: 130, button: 'right', count: 2 })
await model.ok('scroll', { x: 140, y: 150, direction: 'down', amount: 1 })
await model.ok('type_text', { text: '-a;' })
await model.ok('press_key', { keys: 'ctrl+l Return' })
const keys = () => seen('KeyPress', /keysym \w+, (\w+)/)
await until('the last key', async () => (await keys()).includes('Return'))
assert.deepEqual(await keys(), ['minus', 'a', 'semicolon', 'Control_L', 'l', 'Return'])
assert.deepEqual(await seen('ButtonPress', /root:\((\S+)\).*button (\d)/), ['120,130 3', '120,130 3', '140,150 5'])
await model.leave()
