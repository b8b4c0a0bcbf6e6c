import { FitAddon } from '@xterm/addon-fit'
import { Terminal } from '@xterm/xterm'
import { type Failure, openSocket } from '../lib/api'

const inputChunk = 32 << 10

export interface Ending {
  exit?: { status: number }
  error?: Failure
}

// xterm.js makes style sheets, and has no option for the nonce that the page's policy asks of them.
const nonce = document.querySelector<HTMLElement>('link[nonce]')?.nonce ?? ''
const createElement = document.createElement.bind(document)
document.createElement = (name: string, options?: ElementCreationOptions) => {
  const element = createElement(name, options)
  if (name === 'style') element.nonce = nonce
  return element
}

/** Draws a process's terminal in an element, and returns what ends that. */
export function openTerminal(element: HTMLElement, path: string, readOnly: boolean, onEnd: (ending: Ending) => void): () => void {
  const style = getComputedStyle(element)
  const terminal = new Terminal({
    fontFamily: style.fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 10_000,
    minimumContrastRatio: 4.5,
    disableStdin: readOnly,
    convertEol: readOnly,
    theme: { background: style.backgroundColor, foreground: style.color },
    linkHandler: { activate: () => {} }, // a guest's link stays text
  })
  const fit = new FitAddon()
  terminal.loadAddon(fit)
  terminal.open(element)
  fit.fit()
  const resizing = new ResizeObserver(() => element.offsetWidth && fit.fit())
  resizing.observe(element)

  const socket = openSocket(path)
  const send = (data: string | Uint8Array<ArrayBuffer>) => socket.readyState === WebSocket.OPEN && socket.send(data)
  const sendSize = () => send(JSON.stringify({ size: { rows: terminal.rows, columns: terminal.cols } }))
  const sendInput = (data: Uint8Array<ArrayBuffer>) => {
    for (let at = 0; at < data.length; at += inputChunk) send(data.subarray(at, at + inputChunk))
  }
  let ending: Ending = {}
  socket.onopen = () => {
    sendSize()
    // Someone who is going through the list by keyboard keeps the keyboard.
    if (!readOnly && !document.activeElement?.closest('.sidebar')) terminal.focus()
  }
  socket.onmessage = ({ data }) => {
    if (typeof data === 'string') ending = JSON.parse(data)
    else terminal.write(new Uint8Array(data), () => send(JSON.stringify({ drawn: true })))
  }
  socket.onclose = () => onEnd(ending)
  terminal.onResize(sendSize)
  terminal.onData((text) => sendInput(new TextEncoder().encode(text)))
  terminal.onBinary((text) => sendInput(Uint8Array.from(text, (character) => character.charCodeAt(0))))
  return () => {
    socket.onclose = null
    socket.close()
    resizing.disconnect()
    terminal.dispose()
  }
}
