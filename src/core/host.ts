/** Reads the machine: the one-minute load average, and CPU use from 0 to 1. Either is -1 while unknown. */
export type Host = () => { readonly load: number; readonly cpu: number };
