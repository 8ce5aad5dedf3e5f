// A window onto a log of any size. It grows as one scrolls, sheds its far end, and follows a running try.

import { element, on, sleep, untilVisible } from "./dom.js";

const MOST_BLOCKS = 8;
const NEAR = 300; // Pixels from an end at which more is fetched.
const FOLLOW_INTERVAL = 500;

class Log extends HTMLElement {
  static observedAttributes = ["data-source", "data-state"];

  connectedCallback() {
    if (this.blocks) return;
    this.blocks = element("div");
    this.unfinished = element("div", { class: "line" });
    this.append(this.blocks, this.unfinished);
    this.work = Promise.resolve();
    this.addEventListener("scroll", () => this.inTurn(() => this.extend()), { passive: true });
    on("click", "[data-log-jump]", (button) => this.jump(button.dataset.logJump));
    on("change", "#log-wrap", (box) => this.classList.toggle("unwrapped", !box.checked));
    this.jump(this.dataset.state === "failed" ? "error" : "end");
    this.follow();
  }

  attributeChangedCallback(name) {
    if (!this.blocks) return;
    if (name === "data-source") queueMicrotask(() => this.jump(this.dataset.state === "failed" ? "error" : "end"));
    else this.inTurn(() => this.extend(true));
  }

  /** One request at a time, or blocks could arrive twice. A failed one is made again by the next scroll or poll. */
  inTurn(step) {
    this.work = this.work.then(step).catch(() => {});
    return this.work;
  }

  async fetchBlock(query) {
    const response = await fetch(`${this.dataset.source}&${new URLSearchParams(query)}`, { cache: "no-store" });
    const { lines, start, end, size, unfinished, isLive } = await response.json();
    const rows = lines.map(([kind, stamp, text]) =>
      element("div", { class: `line ${kind}` }, stamp && element("time", {}, stamp), text),
    );
    Object.assign(this, { size, isLive });
    return Object.assign(element("div", {}, ...rows), { start, end, unfinished });
  }

  jump(to) {
    this.inTurn(async () => {
      const block = await this.fetchBlock({ at: to });
      this.blocks.replaceChildren(block);
      this.showEnd();
      const error = to === "error" && [...block.querySelectorAll(".fault")].at(-1);
      this.scrollTop = to === "start" ? 0 : error ? error.offsetTop - this.clientHeight / 4 : this.scrollHeight;
    });
  }

  get distanceToEnd() {
    return this.scrollHeight - this.scrollTop - this.clientHeight;
  }

  async extend(mayHaveGrown = false) {
    const { firstChild: first, lastChild: last } = this.blocks;
    if (!first) return;
    if (this.distanceToEnd < NEAR && (mayHaveGrown || (last.end < this.size && !last.unfinished))) await this.loadLater(last);
    else if (this.scrollTop < NEAR && first.start > 0) await this.loadEarlier(first);
  }

  async loadLater(last) {
    const hadReachedEnd = last.end >= this.size || last.unfinished;
    let block = await this.fetchBlock({ after: last.end });
    const isFollowing = hadReachedEnd && this.distanceToEnd < 4;
    if (isFollowing && block.end < this.size && !block.unfinished) {
      block = await this.fetchBlock({ at: "end" }); // The task writes faster than anyone reads.
      this.blocks.replaceChildren(block);
    } else if (last.childElementCount < 200) {
      last.append(...block.children);
      Object.assign(last, { end: block.end, unfinished: block.unfinished });
    } else {
      this.blocks.append(block);
    }
    if (this.blocks.children.length > MOST_BLOCKS) this.keepingPlace(() => this.blocks.firstChild.remove());
    this.showEnd();
    if (isFollowing) this.scrollTop = this.scrollHeight;
  }

  async loadEarlier(first) {
    const block = await this.fetchBlock({ before: first.start });
    this.keepingPlace(() => this.blocks.prepend(block));
    if (this.blocks.children.length > MOST_BLOCKS) this.blocks.lastChild.remove();
    this.showEnd();
  }

  keepingPlace(changeAbove) {
    const fromEnd = this.scrollHeight - this.scrollTop;
    changeAbove();
    this.scrollTop = this.scrollHeight - fromEnd;
  }

  showEnd() {
    const text = this.size ? this.blocks.lastChild.unfinished : "This try has no log.";
    if (this.unfinished.textContent !== text) this.unfinished.textContent = text;
  }

  async follow() {
    while (this.isConnected) {
      await sleep(FOLLOW_INTERVAL);
      await untilVisible();
      if (this.isLive) await this.inTurn(() => this.extend(true));
    }
  }
}

customElements.define("orch-log", Log);
