#!/bin/bash
# Makes $HOME a lived-in developer's home, with a Node.js project in ~/src/shop. Use a throwaway home.
# $REMOTES is the URL that serves ~/remotes, and $MODULES a node_modules folder that holds husky 9.
# Every secret is made up.
set -eu
cd
mkdir -p src remotes dotfiles .config/shell

printf '[pull]\n\trebase = true\n' >dotfiles/work.gitconfig
cat >.gitconfig <<'END'
[user]
	name = Dev
	email = dev@example.test
[init]
	defaultBranch = main
[include]
	path = ~/dotfiles/work.gitconfig
END
echo 'alias ll="ls -l"' >.config/shell/aliases.sh
echo 'export STRIPE_SECRET_KEY=made-up-stripe-0123456789' >.secrets.sh
cat >.bashrc <<'END'
. ~/.config/shell/aliases.sh
. ~/.secrets.sh
export GITHUB_TOKEN=made-up-github-0123456789
END
cat >.npmrc <<'END'
audit=false
fund=false
update-notifier=false
@shop:registry=https://packages.example.test/
//packages.example.test/:_authToken=made-up-npm-0123456789
END

git init -q --bare remotes/shop.git
git init -q --bare remotes/lib.git
git init -q src/lib
(cd src/lib && echo lib >README && git add . && git commit -qm lib && git push -q ~/remotes/lib.git main)

git init -q src/shop
cd src/shop
mkdir -p .husky .vscode .claude/commands docs
echo "{\"name\":\"shop\",\"scripts\":{\"prepare\":\"node $MODULES/husky/bin.js\",\"test\":\"node test.js\"}}" >package.json
echo "if (!/APP=/.test(require('fs').readFileSync('.env', 'utf8'))) throw 'no APP'" >test.js
printf 'APP=shop\nPAY_API_KEY=made-up-pay-0123456789\n' >.env
printf 'node_modules\npackage-lock.json\n.env\n.trees\n' >.gitignore
echo 'npm test' >.husky/pre-commit
echo APP=shop >.env.test
echo 'export APP=shop' >.envrc
echo '{}' >.vscode/settings.json
echo 'Review the diff.' >.claude/commands/review.md
echo one >docs/guide.md
git add -A
git commit -qm first
git switch -qc older
for file in .husky/pre-commit .env.test .envrc .vscode/settings.json .claude/commands/review.md; do
    echo >>"$file"
done
git commit -qam older
git switch -q main
git push -q ~/remotes/shop.git main
git remote add origin "$REMOTES/shop.git"
npm install --offline --silent
