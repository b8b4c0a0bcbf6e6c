import '@xterm/xterm/css/xterm.css'
import './styles/base.css'
import './styles/layout.css'
import './styles/tabs.css'
import { render } from 'preact'
import { App } from './app'
import { applyTheme, chosenTheme } from './lib/theme'

applyTheme(chosenTheme())
render(<App />, document.getElementById('app') as HTMLElement)
