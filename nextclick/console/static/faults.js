// The banner that says what failed. Each job's fault stays until that job next succeeds.

import { byId } from "./dom.js";

const faults = new Map();

export async function reporting(job, work) {
  try {
    await work();
    faults.delete(job);
  } catch (error) {
    faults.set(job, error.message);
  }
  byId("fault").textContent = [...new Set(faults.values())].join(" · ");
  byId("fault").hidden = !faults.size;
}
