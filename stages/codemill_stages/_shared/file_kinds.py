"""Kinds of file that a name gives away and Linguist has no rule for.

Each pattern matches a whole file name, in Python's `re` and in RE2 alike.
"""

#: The exact versions that a package manager wrote down.
LOCK_FILE = (
    r".*\.lock(?:file|\.json|\.ya?ml|\.hcl)?|.*-lock\.json|(?:pnpm|conda)-lock\.ya?ml"
    r"|npm-shrinkwrap\.json|go(?:\.work)?\.sum|Package\.resolved"
    r"|(?:(?:Julia)?Manifest(?:-v[\d.]+)?|pylock(?:\..*)?)\.toml"
)

#: Files whose purpose is to hold secrets, unlike their samples such as `.env.example`.
CREDENTIALS = (
    r".*\.env|\.env(?:\.(?:ci|dev|development|local|prod|production|stage|staging|test|testing))+"
    r"|\.(?:envrc|npmrc|pypirc|netrc|pgpass|htpasswd|s3cfg|boto|dockercfg|git-credentials)"
    r"|.*\.(?:tfstate(?:\.backup)?|har|pem|key|jwk)|kubeconfig(?:\.ya?ml)?"
    r"|\.?(?:credentials?|secrets?)\.(?:json|toml|ini|properties|xml|txt)"
    r"|(?:client_secret|service[-_]?[aA]ccount).*\.json"
)

LICENSE_NAME = "licen[sc]e|copying"

#: The licences of dependencies, which a tool has gathered.
ATTRIBUTIONS = (
    r"(?i:(?:attributions?|.*(?:third|3rd)[-_]?party[-_]?(?:notices?|licen[sc]es?).*|.*licen[sc]es)"
    r"\.(?:md|txt))"
)

#: Text that developers write, though it has no language.
SETTINGS_OR_TEMPLATE = (
    r".*\.(?:conf|config|cf|example|sample|dist|in|template|tmpl|tpl|gohtml|gotmpl|ftlh)"
    r"|\.\w+(?:rc|ignore)|(?i:docker|container|caddy|jenkins|make)file(?:\.[\w.-]+)?"
)
