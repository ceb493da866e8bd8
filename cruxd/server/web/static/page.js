// Starts the page. A browser arrives with no session key, so what it first gets holds no data.

import "./attachments.js";
import "./forms.js";
import "./progress.js";
import "./review.js";
import { listen } from "./live.js";
import { open, reveal } from "./screen.js";
import { hasKey } from "./server.js";

if (hasKey() && !location.pathname.startsWith("/sign-in/")) open().then(listen);
else reveal();
