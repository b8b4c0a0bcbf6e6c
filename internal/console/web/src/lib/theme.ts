export const themes = ['system', 'light', 'dark'] as const

export type Theme = (typeof themes)[number]

const themeKey = 'paddock-theme'

export const chosenTheme = (): Theme => themes.find((theme) => theme === localStorage.getItem(themeKey)) ?? 'system'

export function applyTheme(theme: Theme): void {
  localStorage.setItem(themeKey, theme)
  document.documentElement.dataset.theme = theme
}
