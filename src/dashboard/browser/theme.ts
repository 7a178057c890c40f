const KEY = 'sentinel-flow theme';

/** Follows the system's light or dark setting until the user picks one with the button. */
export function followTheme(button: HTMLElement): void {
  const system = matchMedia('(prefers-color-scheme: dark)');
  const isDark = (): boolean => (localStorage.getItem(KEY) ?? (system.matches ? 'dark' : 'light')) === 'dark';
  const apply = (): void => {
    document.documentElement.dataset['theme'] = isDark() ? 'dark' : 'light';
    button.textContent = isDark() ? 'Light' : 'Dark';
    button.ariaLabel = `Use the ${isDark() ? 'light' : 'dark'} theme`;
    dispatchEvent(new Event('theme'));
  };
  button.onclick = () => {
    localStorage.setItem(KEY, isDark() ? 'light' : 'dark');
    apply();
  };
  system.onchange = apply;
  apply();
}
