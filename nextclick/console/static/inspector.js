// The Visitors view.

import { byId, onSubmit } from "./dom.js";
import { reporting } from "./faults.js";
import { showVisitor } from "./visitor.js";

let inspected = null;

export async function refreshInspector() {
  if (inspected) await showVisitor("visitor", inspected);
}

onSubmit(byId("inspect"), ({ user_id }) => {
  inspected = user_id;
  reporting("view", refreshInspector);
});
