import type { JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { asFailure, type Failure, hasToken, logIn, logOut } from './lib/api'
import { useKeys } from './lib/hooks'
import { go, href, useRoute } from './lib/route'
import { applyTheme, chosenTheme, type Theme, themes } from './lib/theme'
import { Images } from './pages/images'
import { Sandboxes } from './pages/sandboxes'
import { Secrets } from './pages/secrets'
import { Usage } from './pages/usage'
import { Dialog } from './ui/dialog'
import { Button, Empty, Problem, Waiting } from './ui/parts'

const pages = { sandboxes: 'Sandboxes', images: 'Images', secrets: 'Secrets', usage: 'Usage' }

const shortcuts = [
  ['/', 'Filter the sandboxes'],
  ['j k', 'Next and previous sandbox'],
  ['1 … 7', 'The tabs of a sandbox'],
  ['s i e u', 'Sandboxes, images, secrets, usage'],
  ['F6', 'Leave the terminal or the screen'],
  ['?', 'This list'],
]

/** Takes the code out of a link that `paddock ui` printed. */
function useLogin(): { state: 'unknown' | 'in' | 'out'; failure?: Failure } {
  const [login, setLogin] = useState<ReturnType<typeof useLogin>>({ state: 'unknown' })
  useEffect(() => {
    const settle = (failure?: Failure) => setLogin({ state: hasToken() ? 'in' : 'out', failure })
    const read = () => {
      const code = /^#login=(\w+)/.exec(location.hash)?.[1]
      if (!code) return settle()
      history.replaceState(null, '', '/')
      setLogin({ state: 'unknown' })
      logIn(code).then(
        () => settle(),
        (error) => settle(asFailure(error)),
      )
    }
    const events = ['hashchange', 'loggedout', 'storage']
    for (const name of events) addEventListener(name, read)
    read()
    return () => {
      for (const name of events) removeEventListener(name, read)
    }
  }, [])
  return login
}

export function App(): JSX.Element {
  const { state, failure } = useLogin()
  if (state !== 'out') return state === 'in' ? <Console /> : <Waiting />
  return (
    <main class="gate">
      <img src="/assets/icon.svg" alt="" width="44" height="44" />
      <Empty title="Log in to Paddock">
        <p>Run this in a terminal, and open the link that it prints.</p>
        <pre>paddock ui</pre>
      </Empty>
      <Problem failure={failure} />
    </main>
  )
}

function Console(): JSX.Element {
  const [asked = '', id, tab] = useRoute()
  const page = Object.hasOwn(pages, asked) ? asked : 'sandboxes'
  const [theme, setTheme] = useState(chosenTheme)
  const [help, setHelp] = useState(false)
  useKeys({ '?': () => setHelp(true), s: () => go('sandboxes'), i: () => go('images'), e: () => go('secrets'), u: () => go('usage') })
  const changeTheme = () => {
    const next = themes[(themes.indexOf(theme) + 1) % themes.length] as Theme
    applyTheme(next)
    setTheme(next)
  }
  return (
    <div class="console">
      <header class="bar">
        <span class="brand">
          <img src="/assets/icon.svg" alt="" width="22" height="22" />
          Paddock
        </span>
        <nav aria-label="Pages">
          {Object.entries(pages).map(([name, title]) => (
            <a key={name} href={href(name)} aria-current={name === page ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <Button tone="quiet" onClick={() => setHelp(true)}>
          Shortcuts
        </Button>
        <Button tone="quiet" onClick={changeTheme}>
          Theme: {theme}
        </Button>
        <Button tone="quiet" onClick={() => logOut().catch(() => {})}>
          Log out
        </Button>
      </header>
      {page === 'sandboxes' && <Sandboxes id={id} tab={tab} />}
      {page === 'images' && <Images />}
      {page === 'secrets' && <Secrets />}
      {page === 'usage' && <Usage sandbox={id} />}
      {help && (
        <Dialog title="Shortcuts" onClose={() => setHelp(false)}>
          <dl class="facts">
            {shortcuts.map(([keys, effect]) => (
              <div key={keys}>
                <dt>
                  <code>{keys}</code>
                </dt>
                <dd>{effect}</dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </div>
  )
}
