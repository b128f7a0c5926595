# Runs cuprobe against every guest of an inventory, side by side, and compares the results.
#
#   ansible-playbook -i inventory -f 20 fleet.yml -e cuprobe=/path/to/cuprobe
#
# Every task runs on this machine, and cuprobe makes its own ssh connection with the inventory's settings. So a
# guest needs no Python.
---
- name: Test a fleet with cuprobe
  # With no guests, as after a typo in the inventory's name, Ansible would skip the play and exit 0.
  hosts: "{{ 'all' if groups['all'] else undef(hint='The inventory has no guests') }}"
  gather_facts: false
  vars:
    # Nothing here needs root. The keyword `become` would lose against this variable in an inventory.
    ansible_become: false

    # Set the cuprobe* variables with -e, or for a guest in the inventory.
    program: "{{ cuprobe | default('cuprobe') }}"
    arguments: "{{ cuprobe_args | default('') }}"
    results: "{{ cuprobe_results | default('cuprobe-results') }}"
    way_in: "{{ guest.cuprobe_via | default(ssh | join(' ')) }}"

    # Ansible would take a relative path from the playbook's folder.
    here: "{{ '.' | realpath }}"
    # In a delegated task, ansible_host and the like are this machine's.
    guest: "{{ hostvars[inventory_hostname] }}"
    # Each setting has two names.
    address: "{{ guest.ansible_ssh_host | default(guest.ansible_host) | default(inventory_hostname) }}"
    ssh_port: "{{ guest.ansible_ssh_port | default(guest.ansible_port) | default('') }}"
    login: "{{ guest.ansible_ssh_user | default(guest.ansible_user) | default('') }}"
    key: "{{ guest.ansible_ssh_private_key_file | default(guest.ansible_private_key_file) | default('') }}"
    ssh:
      - ssh -T -o BatchMode=yes
      - "{{ '-p ' ~ ssh_port | quote if ssh_port else '' }}"
      - "{{ '-l ' ~ login | quote if login else '' }}"
      - "{{ '-i ' ~ key | expanduser | quote if key else '' }}"
      - "{{ guest.ansible_ssh_common_args | default('') }} {{ guest.ansible_ssh_extra_args | default('') }}"
      - "-- {{ address | quote }}"

    # Each guest's exit code and name. Those that passed come first, since compare sets the others against the first.
    exits: "{{ ansible_play_hosts | map('extract', hostvars, ['run', 'rc']) | zip(ansible_play_hosts) | sort }}"

  tasks:
    - name: Make the folder for the results
      delegate_to: localhost
      run_once: true
      ansible.builtin.file:
        path: "{{ [here, results] | path_join }}"
        state: directory
        mode: u=rwx,go=rx

    - name: Run the probes
      delegate_to: localhost
      ansible.builtin.command:
        chdir: "{{ here }}"
        cmd: >-
          {{ program | quote }} run --via {{ way_in | quote }} --label {{ inventory_hostname | quote }}
          --json {{ (results ~ '/' ~ inventory_hostname ~ '.json') | quote }} {{ arguments }}
      register: run
      changed_when: false
      # A failure and a guest that is down are results. Bad usage may have left an older file in place.
      failed_when: run.rc not in [0, 1, 125]

    - name: Compare the guests
      delegate_to: localhost
      run_once: true
      ansible.builtin.command:
        chdir: "{{ here }}"
        # One file alone gives a report, which is in Markdown.
        cmd: >-
          {{ program | quote }} compare {{ '--markdown' if exits | length == 1 else '' }}
          {% for _, name in exits %} {{ (results ~ '/' ~ name ~ '.json') | quote }} {% endfor %}
      register: comparison
      changed_when: false
      failed_when: comparison.rc not in [0, 1, 125]

    - name: Save the comparison
      delegate_to: localhost
      run_once: true
      ansible.builtin.copy:
        content: "{{ comparison.stdout }}\n"
        dest: "{{ [here, results, 'compare.txt'] | path_join }}"
        mode: u=rw,go=r

    - name: Show the comparison
      run_once: true
      ansible.builtin.debug:
        msg: "{{ comparison.stdout_lines }}"

    - name: Check that the guest passed
      ansible.builtin.fail:
        msg: "Not OK: {{ inventory_hostname }}"
      when: run.rc != 0
