#!/bin/bash
# Makes $HOME a lived-in developer's home, with a Python project in ~/src/ledger. Use a throwaway home.
# $REMOTES is the URL that serves ~/remotes, and $INDEX the one that serves ~/index.
# Every secret is made up.
set -eu
cd
mkdir -p src remotes index/money dotfiles/hooks .config/{git,pip} .bashrc.d .aws Downloads

cat >dotfiles/gitconfig <<'END'
[user]
	name = Dev
	email = dev@example.test
[init]
	defaultBranch = main
[core]
	excludesFile = ~/dotfiles/ignore
	hooksPath = ~/dotfiles/hooks
[commit]
	template = ~/dotfiles/message
[rerere]
	enabled = true
[alias]
	lg = log --oneline --graph
[includeIf "gitdir:~/src/"]
	path = ~/dotfiles/work.gitconfig
END
ln -s ../../dotfiles/gitconfig .config/git/config
printf '[user]\n\temail = dev@work.example.test\n' >dotfiles/work.gitconfig
printf '*.swp\n.direnv\n' >dotfiles/ignore
echo '# Why?' >dotfiles/message
printf '#!/bin/sh\nexec git diff --cached --check\n' >dotfiles/hooks/pre-commit
chmod +x dotfiles/hooks/pre-commit
cat >dotfiles/bashrc <<'END'
for file in ~/.bashrc.d/*.sh; do . "$file"; done
END
ln -s dotfiles/bashrc .bashrc
echo '. ~/.bashrc' >.bash_profile
echo 'alias py=python3' >.bashrc.d/python.sh
echo 'export OPENAI_API_KEY=made-up-openai-0123456789' >.bashrc.d/keys.sh
printf '[global]\nindex-url = %s\ndisable-pip-version-check = true\n' "$INDEX" >.config/pip/pip.conf
printf '[pypi]\nusername = __token__\npassword = made-up-pypi-0123456789\n' >.pypirc
printf '[default]\naws_secret_access_key = made-up-aws-0123456789\n' >.aws/credentials
printf 'rent,900\nfood,250\n' >Downloads/march.csv

python3 - <<'END'
import zipfile
with zipfile.ZipFile("index/money/money-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("money.py", "def show(amount):\n    return f'{amount:.2f}'\n")
    wheel.writestr("money-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: money\nVersion: 1.0\n")
    wheel.writestr("money-1.0.dist-info/WHEEL",
                   "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("money-1.0.dist-info/RECORD", "")
END

git init -q --bare remotes/ledger.git
git init -q src/ledger
cd src/ledger
mkdir -p ledger tests .vscode .devcontainer .github/workflows
printf '[project]\nname = "ledger"\nversion = "0.1"\n' >pyproject.toml
echo money >requirements.txt
touch ledger/__init__.py
cat >ledger/__main__.py <<'END'
import csv
import sys

import money

print(money.show(sum(int(row[1]) for row in csv.reader(open(sys.argv[1])))))
END
printf 'print(len(open(".env").readlines()), "settings")\n' >manage.py
printf 'import money\n\n\ndef test_show(tmp_path):\n    assert money.show(1) == "1.00"\n' >tests/test_money.py
printf 'DEBUG=1\nSECRET_KEY=\n' >.env.example
printf 'DEBUG=1\nSECRET_KEY=made-up-django-0123456789\n' >.env
printf '.venv\n.env\n__pycache__\n.pytest_cache\n*.db\ndist\n' >.gitignore
echo 'repos: []' >.pre-commit-config.yaml
echo 'source .venv/bin/activate' >.envrc
echo '{"python.testing.pytestEnabled": true}' >.vscode/settings.json
echo '{"image": "python:3"}' >.devcontainer/devcontainer.json
echo 'on: push' >.github/workflows/test.yml
git add -A
git commit -qm first
git switch -qc tooling
echo 'fail_fast: true' >>.pre-commit-config.yaml
echo '{"image": "python:3.12"}' >.devcontainer/devcontainer.json
git commit -qam tooling
git switch -q main
git push -q ~/remotes/ledger.git main
git remote add origin "$REMOTES/ledger.git"
