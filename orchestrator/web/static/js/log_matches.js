// The lines of a log that hold some words or reach a level. The server searches a part at a time, as far as one scrolls.

import { counted, element } from "./dom.js";
import { matchRow } from "./log_rows.js";

export class Matches {
  rows = element("div");
  next = { after: 0 };

  constructor(log, filter) {
    Object.assign(this, { log, filter });
  }

  get status() {
    const count = this.rows.childElementCount;
    const lines = counted(count, "line");
    if (this.hasEnd) return count ? lines : "No line matches";
    return `${lines} so far, ${Math.floor((100 * this.next.after) / (this.size ?? 1))}% searched`;
  }

  async step() {
    const { log, rows } = this;
    if (this.left) return this.comeBack();
    if (rows.isConnected && !(log.isNearEnd && (log.mayHaveGrown || !this.hasEnd))) return false;
    const { lines, end, within, size } = await log.ask({ ...this.filter, ...this.next }, "/search");
    Object.assign(this, { size, next: { after: end, within }, hasEnd: end >= size });
    rows.append(...lines.map((line) => matchRow(line, this.filter.find)));
    if (!rows.isConnected) log.replaceChildren(rows);
    log.keepPlace();
    return true;
  }

  /** A person looks at one of the lines in its place, and may come back to it. */
  leftAt(offset) {
    this.left = { offset, top: this.log.scrollTop };
    return this;
  }

  comeBack() {
    const { log, rows, left } = this;
    log.replaceChildren(rows);
    log.moveTo(left.top);
    log.ariaBusy = this.left = null;
    rows.querySelector(`[data-around="${left.offset}"]`).focus({ preventScroll: true });
    return true;
  }
}
