"""The lab's copier as a program of its own, writing to a search server. Arguments: DATABASE_URL INDEX_URL OPTIONS."""

import json
import sys
from functools import partial

from idlegap.experiments.copier import Copier, Options
from idlegap.sources.database.address import Address
from tests.support.search import request

if __name__ == "__main__":
    url, index, options = sys.argv[1:]
    connect = partial(Address.parse(url).connect, 30, ssl_disabled=True)

    def write(document):
        request("PUT", f"{index}/_doc/{document['id']}?refresh=true", document)

    copier = Copier(connect, connect, write, Options(**json.loads(options)))
    copier.poll()
    print("ready", flush=True)
    copier.run_for(300)
